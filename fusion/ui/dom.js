// Helpers for the DOM and for sessionStorage. Text is always inserted as text, never as markup.

const STORAGE_PREFIX = "lumifuse/2"; // Increment the version when the format of a stored value changes.

function createElement(tag, properties, ...children) {
  const created = Object.assign(document.createElement(tag), properties);
  created.append(...children);
  return created;
}

function setText(target, text) {
  if (target.textContent !== text) target.textContent = text;
}

/** Show `{text, isError}` in a status paragraph, or clear it. */
function setStatus(target, status) {
  setText(target, status?.text ?? "");
  target.classList.toggle("error", Boolean(status?.isError));
}

/** Make `container` hold one image of `url`, or none. The previous image stays until the new one has loaded. */
function setImage(container, url, alt) {
  const image = container.querySelector("img");
  if (!url) image?.remove();
  else if (!image) container.prepend(createElement("img", {src: url, alt, draggable: false}));
  else if (image.getAttribute("src") !== url) Object.assign(image, {src: url, alt});
}

/** Check the radio button in `group` that has `value`, if there is one. */
function selectRadio(group, value) {
  const radio = [...group.querySelectorAll("input")].find(input => input.value === value);
  if (radio) radio.checked = true;
}

/** Fill the track of a range input up to its thumb. */
function renderSliderFill({value, min, max, style}) {
  style.setProperty("--filled", `${100 * (value - min) / (max - min)}%`);
}

function clamp(value, low, high) {
  return Math.min(Math.max(value, low), high);
}

function isEqual(first, second) {
  return JSON.stringify(first) === JSON.stringify(second);
}

/** Wrap `render` so that it runs only when its arguments differ from the previous call's. */
function skipUnchanged(render) {
  let previousKey;
  return (...values) => {
    const key = JSON.stringify(values);
    if (key !== previousKey) render(...values);
    previousKey = key;
  };
}

/** Call `listener(element, event)` for each click on a descendant of `root` with this `data-action`. */
function onAction(root, action, listener) {
  root.addEventListener("click", event => {
    const target = event.target.closest(`[data-action="${action}"]`);
    if (target) listener(target, event);
  });
}

/** Call `listener(files)` for each pick, including a repeated pick of the same files. */
function onFilesPicked(input, listener) {
  input.addEventListener("change", () => {
    const files = [...input.files];
    input.value = "";
    if (files.length) listener(files);
  });
}

/** Resolve once `isMounted()` holds. Gradio mounts a tab's components one by one. */
function waitUntilMounted(root, isMounted) {
  return new Promise(resolve => {
    const check = () => {
      if (!isMounted()) return;
      observer.disconnect();
      resolve();
    };
    const observer = new MutationObserver(check);
    observer.observe(root, {childList: true, subtree: true});
    check();
  });
}

/** One value in sessionStorage, which survives a reload and is private to the browser tab. */
class StoredValue {
  #key;

  constructor(key) {
    this.#key = `${STORAGE_PREFIX}/${key}`;
  }

  // Browsers may deny storage to an embedded page. The app then works without restoring its state.
  load() {
    try {
      return JSON.parse(sessionStorage.getItem(this.#key));
    } catch {
      return null;
    }
  }

  save(value) {
    try {
      sessionStorage.setItem(this.#key, JSON.stringify(value));
    } catch (error) {
      console.debug(error);
    }
  }
}
