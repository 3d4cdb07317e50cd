// The panel that chooses a scene: the two slots, the input options and the label maps.

class InputPanel {
  #root;
  #config;
  #store;
  #transport;
  #optionInputs;
  #renderedOptions = {};

  constructor(root, config, store, transport) {
    this.#root = root;
    this.#config = config;
    this.#store = store;
    this.#transport = transport;
    this.#optionInputs = [...root.querySelectorAll("[data-option]")];
    this.#listenToSlots();
    this.#listenToOptions();
    this.#listenToLabels();
  }

  #listenToSlots() {
    const root = this.#root;
    const inputs = root.querySelectorAll(".slot input");
    inputs.forEach((input, slot) => {
      const addFiles = files => this.#uploadToScene("assign_files_to_slots", files, {panel: "slots", slot});
      onFilesPicked(input, addFiles);
      input.addEventListener("drop", event => {
        event.preventDefault();
        if (event.dataTransfer.files.length) addFiles([...event.dataTransfer.files]);
      });
    });
    onAction(root, "clear", () => this.#store.reset({}));
    onAction(root, "swap", () => this.#store.update(({slots, leftover_slot}) => ({
      ...EMPTY_SCENE, slots: slots.toReversed(), leftover_slot: leftover_slot === null ? null : 1 - leftover_slot,
    })));
    onAction(root, "keep", () => this.#store.update(() => ({leftover_slot: null})));
    onAction(root, "replace", () => inputs[this.#store.scene.leftover_slot].click());
  }

  #listenToOptions() {
    const setOption = (name, value) => this.#store.update(scene => {
      const options = {...scene.options, [name]: value};
      if (!value) delete options[name];
      return name === "align" ? {options, alignment_edits: []} : {options};
    });
    for (const input of this.#optionInputs) {
      const getValue = () => input.type === "checkbox" ? input.checked : input.value.trim();
      input.addEventListener("change", () => setOption(input.dataset.option, getValue()));
    }
    onAction(this.#root, "remove-option", ({value}) => setOption(value, ""));
  }

  #listenToLabels() {
    const input = this.#root.querySelector(".labels input");
    if (!input) return;
    onFilesPicked(input, files => this.#uploadToScene("add_label_map", files, {panel: "labels"}));
    onAction(this.#root, "remove-labels", () => this.#store.update(() => ({labels: []})));
  }

  #uploadToScene(handler, files, details) {
    uploadToScene(this.#store, this.#transport, this.#config, handler, files, details);
  }

  /** `description` is the response of `describe_scene` if it is current, and `preview` is the response that is shown. */
  render(description, preview, isStale) {
    const formats = isStale ? null : preview.formats;
    const {scene, pendingEdits} = this.#store;
    this.#root.querySelectorAll(".slot").forEach((slotElement, slot) => {
      const upload = pendingEdits.findLast(edit => edit.slot === slot);
      const details = description?.slots?.[slot];
      const files = scene.slots[description?.complete_slot ?? slot];
      const isLeftover = scene.leftover_slot === slot && !upload;
      const isExample = files.length > 0 && !files[0].digest;
      const names = isExample ? "" : files.map(({name}) => name).join(", ");
      const caption = slotElement.querySelector(".name");
      setText(caption, upload ? `Reading ${upload.names}…` : names);
      caption.title = caption.textContent;
      slotElement.classList.toggle("leftover", isLeftover);
      slotElement.classList.toggle("loading", Boolean(upload) || !description);
      if (description) {
        setImage(slotElement.querySelector(".drop"), details?.thumbnail && getFileUrl(details.thumbnail), "");
      }
      const format = isLeftover ? "Left from the previous pair" : details?.error ?? (files.length ? formats?.[slot] : null) ?? details?.format;
      setStatus(slotElement.querySelector(".format"), upload ? null : {text: format, isError: details?.error});
    });
    setStatus(this.#root.querySelector(".slots-status"), this.#store.getStatus("slots"));
    this.#renderOptions(scene.options, scene.alignment_edits.length > 0);
    for (const field of this.#root.querySelectorAll("[data-optional]")) {
      field.hidden = !(field.dataset.optional in scene.options || preview?.optional_controls.includes(field.dataset.optional));
    }
    const labelStatus = this.#root.querySelector(".labels .status");
    if (labelStatus) {
      const text = scene.labels.map(({name}) => name).join(" under ") || labelStatus.dataset.hint;
      setStatus(labelStatus, this.#store.getStatus("labels") ?? {text});
    }
  }

  #renderOptions = skipUnchanged((options, hasManualAlignment) => {
    for (const input of this.#optionInputs) {
      const name = input.dataset.option;
      const value = options[name] ?? "";
      const isChoiceBesideField = input.type === "text" && value in this.#config.options[name].choices;
      if (input.type === "radio") input.checked = input.value === value && !(name === "align" && hasManualAlignment);
      else if (input.type === "checkbox") input.checked = Boolean(value);
      // Text that the user is typing must survive a change of another option.
      else if (value !== (this.#renderedOptions[name] ?? "")) input.value = isChoiceBesideField ? "" : value;
    }
    this.#renderedOptions = options;
    const chips = Object.entries(options).map(([name, value]) => {
      const {label, choices} = this.#config.options[name];
      return [name, value === true ? label : `${label}: ${choices[value] ?? value}`];
    }).filter(([name]) => name !== "align" || !hasManualAlignment);
    if (hasManualAlignment) chips.push(["align", "Manual alignment"]);
    this.#root.querySelector(".active-options").replaceChildren(...chips.map(([value, text]) => {
      const chip = createElement("button", {value, className: "button small", title: "Remove this option"}, text);
      chip.dataset.action = "remove-option";
      return chip;
    }));
  });
}

/** Make the tabs under `root` switch their panels, and keep the selected index in `storage`. */
function initializePanelTabs(root, storage) {
  const tabs = root.querySelectorAll("[role=tab]");
  const panels = root.querySelectorAll("[role=tabpanel]");
  const selectTab = selectedIndex => {
    tabs.forEach((tab, index) => tab.setAttribute("aria-selected", index === selectedIndex));
    panels.forEach((panel, index) => panel.toggleAttribute("hidden", index !== selectedIndex));
    storage.save(selectedIndex);
  };
  tabs.forEach((tab, index) => tab.addEventListener("click", () => selectTab(index)));
  selectTab(storage.load() ?? 0);
}

/** Upload `files` now, and in the order of the user's edits let the server's `handler` add them to the scene. */
function uploadToScene(store, transport, config, handler, files, details) {
  const uploads = files.length > config.max_scene_files
    ? Promise.reject(new Error(`Expected at most ${config.max_scene_files} files per scene, got ${files.length}. Add them under Batch`))
    : Promise.all(files.map(file => transport.uploadFile(file, config.upload_name)));
  uploads.catch(() => {}); // The edit below reports the error.
  store.edit(
    async scene => transport.call(handler, {scene, slot: details.slot, files: await uploads}),
    {...details, names: files.map(({name}) => name).join(", ")},
  );
}
