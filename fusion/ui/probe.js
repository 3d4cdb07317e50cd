// The thermal values at one or two clicked points, and their difference. The server reads them from the raw data.

const POINT_NAMES = ["A", "B"];

class Probe {
  #root;
  #viewport;
  #onChange;
  #values;
  #points = [];

  constructor(root, viewport, transport, onChange) {
    this.#root = root;
    this.#viewport = viewport;
    this.#onChange = onChange;
    this.#values = new Resource(payload => transport.call("read_thermal_values", payload), onChange);
    onAction(root, "clear-points", () => {
      this.clear();
      onChange();
    });
  }

  /** Add a point at an image position. A third point starts a new pair. */
  addPoint(position) {
    if (this.#root.hidden) return;
    this.#points = this.#points.length === 1 ? [...this.#points, position] : [position];
    this.#onChange();
  }

  clear() {
    this.#points = [];
  }

  /** `thermal` is that field of the preview that is shown, or null to hide the probe. `isReady` allows a request. */
  update({scene, video, model}, thermal, isReady) {
    const points = thermal ? this.#points : [];
    this.#values.request(isReady && points.length ? {scene, video, model, points} : null);
    const {values, difference, error} = this.#values.current ?? {};
    const labels = points.map((_, index) => `${POINT_NAMES[index]}  ${values?.[index] ?? "…"}`);
    this.#viewport.renderPoints(points, labels);
    this.#root.hidden = !thermal;
    if (!thermal) return;
    const hint = points.length ? "Pick a second point for the difference"
      : `Click or tap the image for ${thermal.has_temperatures ? "a temperature" : "the thermal image's value"}, and again for a difference`;
    this.#renderStatus(error ? [] : [...labels, ...(difference ? [`A − B  ${difference}`] : [])], error ?? (points.length < 2 ? hint : ""));
    this.#root.querySelector("[data-action=clear-points]").hidden = !points.length;
    this.#root.querySelector("[value=temperatures]").hidden = !thermal.has_temperatures;
  }

  #renderStatus = skipUnchanged((readings, hint) => {
    this.#root.querySelector(".probe-status").replaceChildren(...readings.map(text => createElement("b", {}, text)), hint);
  });
}
