// The model, view and sliders. Their elements hold the only copy of their values, so a request always has the settings
// that are on the screen.

class SettingsPanel {
  #root;
  #models;

  /** `models` maps each model's name to its `parameters` and `presets`. */
  constructor(root, models) {
    this.#root = root;
    this.#models = models;
  }

  /** `onChange(isSlider)` is called after each change by the user. */
  listen(onChange) {
    this.#root.addEventListener("input", ({target}) => {
      if (target.closest(".model, .views, .wipe, .parameters")) onChange(target.type === "range");
    });
    // A preset sets the loss weights. Reset also resets the options.
    const apply = (presetName, isIncluded) => {
      const {model} = this.read();
      const {parameters, presets} = this.#models[model];
      for (const each of parameters.filter(isIncluded)) this.#setValue(model, each, presets[presetName]?.[each.name] ?? each.default);
      onChange(false);
    };
    onAction(this.#root, "preset", ({value}) => apply(value, ({is_loss_weight}) => is_loss_weight));
    onAction(this.#root, "reset", () => apply(null, () => true));
  }

  /** Whether the user has asked for the loss terms of `model`. */
  showsLosses(model) {
    return this.#root.querySelector(`.for-${model} .show-terms input`).checked;
  }

  read() {
    const settings = {};
    for (const [model, {parameters}] of Object.entries(this.#models)) {
      settings[model] = Object.fromEntries(parameters.map(each => [each.name, this.#getValue(model, each)]));
    }
    return {
      model: this.#root.querySelector(".model :checked").value,
      view: this.#root.querySelector(".views :checked").value,
      wipe: this.#root.querySelector(".wipe input").checked,
      settings,
    };
  }

  /** Restore what `read` returned. Names that this version of the app lacks are ignored. */
  restore({model, view, wipe, settings}) {
    selectRadio(this.#root.querySelector(".model"), model);
    this.selectView(view);
    this.#root.querySelector(".wipe input").checked = wipe;
    for (const [name, {parameters}] of Object.entries(this.#models)) {
      for (const each of parameters) this.#setValue(name, each, settings[name]?.[each.name] ?? each.default);
    }
  }

  selectView(view) {
    selectRadio(this.#root.querySelector(".views"), view);
  }

  /** Show the values of `model`'s sliders, the preset that they match, and each loss term in `losses`. */
  render(model, values, losses) {
    const {parameters, presets} = this.#models[model];
    for (const button of this.#root.querySelectorAll(`.for-${model} [data-action=preset]`)) {
      // A slider holds a preset's value to within half of its step.
      const matchesPreset = each => Math.abs(Math.log2(values[each.name] / (presets[button.value][each.name] ?? each.default))) < 0.125;
      button.setAttribute("aria-pressed", parameters.filter(each => each.is_loss_weight).every(matchesPreset));
    }
    for (const {name} of parameters) {
      const selector = `.for-${model} .parameter-${name}`;
      const readout = this.#root.querySelector(`${selector} .readout`);
      const term = this.#root.querySelector(`${selector} .term-value`);
      if (readout) {
        setText(readout, String(values[name]));
        renderSliderFill(this.#getInput(model, {name}));
      }
      if (term) setText(term, losses?.[name]?.toFixed(4) ?? "");
    }
  }

  #getInput(model, parameter) {
    return this.#root.querySelector(`.for-${model} .parameter-${parameter.name} input`);
  }

  // A loss weight's slider position is log2(value / default). Values are rounded to four significant figures.
  #getValue(model, parameter) {
    const input = this.#getInput(model, parameter);
    if (parameter.is_switch) return Number(input.checked);
    const value = parameter.is_loss_weight ? parameter.default * 2 ** input.valueAsNumber : input.valueAsNumber;
    return clamp(Number(value.toPrecision(4)), parameter.low, parameter.high);
  }

  #setValue(model, parameter, value) {
    const input = this.#getInput(model, parameter);
    if (parameter.is_switch) input.checked = Boolean(value);
    else input.value = parameter.is_loss_weight ? Math.log2(value / parameter.default) : value;
  }
}
