// The settings of the views, such as the colormap. As in `SettingsPanel`, the elements hold the only copy of the values.

class ViewSettings {
  #root;
  #specs;

  /** `specs` has the `name`, `views` and `default` of each setting. `onChange(isSlider)` follows each edit. */
  constructor(root, specs, onChange) {
    this.#root = root;
    this.#specs = specs;
    root.addEventListener("input", ({target}) => {
      const automatic = target.closest(".view-setting").querySelector("[data-automatic]");
      if (automatic && target.type === "range") automatic.checked = false;
      onChange(["range", "number"].includes(target.type));
    });
  }

  /** Return the values by name: of `view`'s settings, or without `view` of all. Null is automatic. */
  read(view) {
    const specs = this.#specs.filter(({views}) => !view || views.includes(view));
    return Object.fromEntries(specs.map(({name}) => {
      const {input, automatic} = this.#getElements(name);
      if (automatic?.checked || input.value === "") return [name, null];
      return [name, input.type === "radio" ? input.value : input.valueAsNumber];
    }));
  }

  /** Restore what `read` returned. A setting that `values` lacks is reset. */
  restore(values) {
    for (const spec of this.#specs) {
      const {container, input, automatic} = this.#getElements(spec.name);
      const value = values[spec.name] ?? spec.default;
      if (automatic) automatic.checked = value === null;
      if (input.type === "radio") selectRadio(container, value);
      else input.value = value ?? input.defaultValue;
    }
  }

  /** Reset the settings that are in the unit of a file, and so do not apply to another. */
  resetFileSettings() {
    for (const input of this.#root.querySelectorAll("[type=number]")) input.value = "";
  }

  /** Show the settings of `view`. `unit` is that of the scene's thermal values. */
  render(view, unit) {
    const values = this.read(view);
    for (const {name} of this.#specs) {
      const {container, input} = this.#getElements(name);
      container.hidden = !(name in values);
      container.classList.toggle("automatic", values[name] === null);
      if (input.type === "number") setText(container.querySelector(".unit"), unit ?? "");
      if (input.type !== "range") continue;
      setText(container.querySelector(".readout"), String(values[name] ?? ""));
      renderSliderFill(input);
    }
  }

  #getElements(name) {
    const container = this.#root.querySelector(`[data-setting=${name}]`);
    const input = container.querySelector("[data-value]:is(:checked, :not([type=radio]))");
    return {container, input, automatic: container.querySelector("[data-automatic]")};
  }
}
