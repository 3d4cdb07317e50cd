// The result: the image with its wipe, the text around it, and the command line.

const INITIAL_WIPE_POSITION = 0.36;
const WIPE_KEY_STEP = 0.04;
const COPIED_LABEL_MS = 1500;

class Stage {
  #root;
  #config;
  #wipePosition;
  viewport;

  /** `listeners` are those of `Viewport`. */
  constructor(root, config, listeners) {
    this.#root = root;
    this.#config = config;
    const viewer = root.querySelector(".viewer");
    this.viewport = new Viewport(viewer, {...listeners, onSlide: x => this.#moveWipe(x)});
    this.#moveWipe(INITIAL_WIPE_POSITION);
    root.querySelector(".divider").addEventListener("keydown", event => {
      if (!ARROW_DIRECTIONS[event.key]) return;
      event.preventDefault();
      const [x, y] = ARROW_DIRECTIONS[event.key];
      this.#moveWipe(this.#wipePosition + WIPE_KEY_STEP * (x - y));
    });
    root.querySelector("[data-action=fullscreen]").hidden = !document.fullscreenEnabled;
    onAction(root, "fullscreen", () => document.fullscreenElement ? document.exitFullscreen() : viewer.requestFullscreen());
    onAction(root, "copy", button => {
      // navigator.clipboard does not exist on a plain HTTP origin, such as a server on a local network.
      getSelection().selectAllChildren(root.querySelector(".command"));
      if (!document.execCommand("copy")) return;
      setText(button, "Copied");
      setTimeout(() => setText(button, "Copy"), COPIED_LABEL_MS);
    });
  }

  #moveWipe(position) {
    this.#wipePosition = clamp(position, 0, 1);
    this.#root.querySelector(".picture").style.setProperty("--wipe", this.#wipePosition);
    this.#root.querySelector(".divider").setAttribute("aria-valuenow", Math.round(100 * this.#wipePosition));
  }

  /** Show a response of `render_preview`, or with none clear the image. `fullSizeImages` replace its images. */
  renderPreview = skipUnchanged((preview, fullSizeImages, isCurrent) => {
    const select = selector => this.#root.querySelector(selector);
    const labels = preview?.sides.map(view => this.#config.views[view].label) ?? [];
    const urls = (fullSizeImages ?? preview?.images)?.map(getFileUrl);
    this.#root.querySelectorAll(".picture .layer").forEach((layer, side) => {
      setImage(layer.querySelector(".canvas"), urls?.[side], labels[side]);
      setText(layer.querySelector(".side"), labels[side] ?? "");
    });
    select(".picture").hidden = !preview;
    select(".picture").classList.toggle("has-wipe", labels[0] !== labels[1]);
    if (preview) this.viewport.setImageSize(preview.size);
    setText(select(".note"), preview && isCurrent ? preview.notes : "");
    setText(select(".command"), preview && isCurrent ? preview.command : "");
    select("[data-action=copy]").disabled = !(preview && isCurrent);
  });

  /** Describe `view`, and offer the views in `availableViews`. Without those, offer the views that any scene has. */
  renderViews = skipUnchanged((view, availableViews) => {
    const {views} = this.#config;
    for (const input of this.#root.querySelectorAll(".views input")) {
      const isAvailable = availableViews?.includes(input.value) ?? !views[input.value].is_optional;
      input.parentElement.hidden = !isAvailable && input.value !== view;
    }
    for (const caption of this.#root.querySelectorAll(".caption")) caption.hidden = caption.dataset.view !== view;
    this.#root.querySelector(".wipe").hidden = !views[view].has_wipe;
    setText(this.#root.querySelector(".download-view"), view === "fused" ? "" : views[view].label);
    // On a phone, the views are one row that scrolls.
    const label = this.#root.querySelector(".views :checked").parentElement;
    label.parentElement.scrollLeft = label.offsetLeft - (label.parentElement.clientWidth - label.clientWidth) / 2;
  });

  /** Show `{text, isError, actions}` in place of the image. `actions` maps each `data-action` to a button's label. */
  renderPrompt = skipUnchanged(prompt => {
    const children = [];
    if (prompt) {
      children.push(createElement("p", {className: prompt.isError ? "prompt error" : "prompt", role: "status"}, prompt.text));
      for (const [action, label] of Object.entries(prompt.actions ?? {})) {
        const button = createElement("button", {className: "button primary"}, label);
        button.dataset.action = action;
        children.push(button);
      }
    }
    this.#root.querySelector(".prompt-box").replaceChildren(...children);
  });

  /** `html` is the table that the server has escaped. */
  renderScores = skipUnchanged(html => {
    const scores = this.#root.querySelector(".scores");
    scores.innerHTML = html ?? "";
    this.#root.querySelector(".export [data-action=score]").setAttribute("aria-expanded", Boolean(html));
    if (html) scores.scrollIntoView({block: "nearest"});
  });

  /** Name the work in progress, if any. `isStale` dims an image that belongs to other files, options or another view. */
  renderActivity(text, isStale) {
    setText(this.#root.querySelector(".activity"), text ?? "");
    this.#root.toggleAttribute("data-stale", isStale);
  }

  renderError(text) {
    setText(this.#root.querySelector(".request-error"), text ?? "");
  }
}
