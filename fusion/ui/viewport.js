// Zooming, panning and picking points in an image, by mouse, touch and keyboard.
// Positions are [x, y] as fractions of a width and height.

const ZOOM_STEP = 1.5;
const MAX_PIXEL_SCALE = 8;
const DRAG_THRESHOLD_PIXELS = 5;
const ARROW_DIRECTIONS = {ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1]};

class Viewport {
  #element;
  #zoomControls;
  #listeners;
  #imageSize = [4, 3];
  /** The image's displayed width over the viewport's. */
  #scale = 1;
  /** The image position at the viewport's top left corner. */
  #origin = [0, 0];
  /** The viewport position at which Enter picks a point. */
  #cursor = [0.5, 0.5];
  #pointers = new Map();
  #gesture = null;

  /**
   * `root` contains a `.viewport` and its `.zoom` controls. Each of `listeners` is optional: `onPick(imagePosition)`,
   * `onZoom()`, and `onSlide(x)` for a drag that does not pan.
   */
  constructor(root, listeners) {
    const element = this.#element = root.querySelector(".viewport");
    this.#zoomControls = root.querySelector(".zoom");
    this.#listeners = listeners;
    element.addEventListener("pointerdown", event => this.#startGesture(event));
    element.addEventListener("pointermove", event => this.#continueGesture(event));
    for (const type of ["pointerup", "pointercancel"]) element.addEventListener(type, event => this.#endGesture(event));
    element.addEventListener("keydown", event => this.#handleKey(event));
    // Without Ctrl, the wheel scrolls the page. A trackpad's pinch also arrives as a wheel event with Ctrl.
    element.addEventListener("wheel", event => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      this.#zoomTo(this.#scale * ZOOM_STEP ** clamp(-event.deltaY / 40, -1, 1), this.#getPosition(event));
    }, {passive: false});
    onAction(this.#zoomControls, "zoom", ({value}) => this.#zoomTo(this.#scale * ZOOM_STEP ** Number(value)));
    onAction(this.#zoomControls, "toggle-zoom", () => this.#zoomTo(this.#scale > 1 ? 1 : this.#fullSizeScale));
    new ResizeObserver(() => this.#render()).observe(element);
  }

  /** The image's width in device pixels if it is zoomed, and otherwise 0. */
  get zoomedWidth() {
    return this.#scale > 1 ? this.#scale * this.#element.clientWidth * devicePixelRatio : 0;
  }

  get #fullSizeScale() {
    return this.#imageSize[0] / (this.#element.getBoundingClientRect().width || this.#imageSize[0]);
  }

  get #maxScale() {
    return MAX_PIXEL_SCALE * Math.max(this.#fullSizeScale, 1);
  }

  /** Set the full-size image's width and height. An image of another size starts unzoomed. */
  setImageSize = skipUnchanged(size => {
    this.#imageSize = size;
    this.#element.parentElement.style.setProperty("--aspect-ratio", size[0] / size[1]);
    this.#scale = 1;
    this.#panTo([0, 0]);
  });

  /** Draw a marker with each of `labels` at each of the image `positions`. */
  renderPoints = skipUnchanged((positions, labels) => {
    this.#element.querySelector(".points").replaceChildren(...positions.map(([x, y], index) => {
      const marker = createElement("span", {className: "point"}, createElement("span", {}, labels[index]));
      Object.assign(marker.style, {left: `${100 * x}%`, top: `${100 * y}%`});
      marker.classList.toggle("near-right", x > 0.75);
      marker.classList.toggle("near-top", y < 0.12);
      return marker;
    }));
  });

  #getPosition({clientX, clientY}) {
    const box = this.#element.getBoundingClientRect();
    return [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  }

  #toImagePosition(position) {
    return position.map((fraction, axis) => clamp(this.#origin[axis] + fraction / this.#scale, 0, 1));
  }

  /** Zoom, and keep the image position under the viewport position `anchor` in place. */
  #zoomTo(scale, anchor = [0.5, 0.5]) {
    const imagePosition = this.#toImagePosition(anchor);
    this.#scale = clamp(scale, 1, this.#maxScale);
    this.#panTo(imagePosition.map((fraction, axis) => fraction - anchor[axis] / this.#scale));
    this.#listeners.onZoom?.();
  }

  #panTo(origin) {
    this.#origin = origin.map(fraction => clamp(fraction, 0, 1 - 1 / this.#scale));
    this.#render();
  }

  #panBy(offset) {
    this.#panTo(this.#origin.map((fraction, axis) => fraction + offset[axis] / this.#scale));
  }

  #startGesture(event) {
    if (event.button !== 0) return;
    this.#element.setPointerCapture(event.pointerId);
    this.#pointers.set(event.pointerId, event);
    const isOnDivider = Boolean(event.target.closest(".divider"));
    this.#gesture = {start: event, isOnDivider, isDrag: this.#pointers.size > 1};
  }

  #continueGesture(event) {
    const previous = this.#pointers.get(event.pointerId);
    if (!previous) return;
    const getDistance = (first, second) => Math.hypot(first.clientX - second.clientX, first.clientY - second.clientY);
    const gesture = this.#gesture;
    gesture.isDrag ||= getDistance(event, gesture.start) > DRAG_THRESHOLD_PIXELS;
    if (!gesture.isDrag) return;
    this.#pointers.set(event.pointerId, event);
    const position = this.#getPosition(event);
    const other = [...this.#pointers.values()].find(pointer => pointer !== event);
    if (other) {
      const ratio = Math.max(getDistance(event, other), 1) / Math.max(getDistance(previous, other), 1);
      this.#zoomTo(this.#scale * ratio, this.#getPosition(other));
    } else if (gesture.isOnDivider || this.#scale === 1) {
      this.#listeners.onSlide?.(position[0]);
    } else {
      this.#panBy(this.#getPosition(previous).map((fraction, axis) => fraction - position[axis]));
    }
  }

  #endGesture(event) {
    if (!this.#pointers.delete(event.pointerId) || event.type !== "pointerup") return;
    if (this.#gesture.isDrag || this.#gesture.isOnDivider) return;
    this.#listeners.onPick?.(this.#toImagePosition(this.#getPosition(event)));
  }

  #handleKey(event) {
    if (event.target !== this.#element || event.ctrlKey || event.metaKey || event.altKey) return;
    const scale = {"+": this.#scale * ZOOM_STEP, "=": this.#scale * ZOOM_STEP, "-": this.#scale / ZOOM_STEP, 0: 1, 1: this.#fullSizeScale}[event.key];
    const direction = ARROW_DIRECTIONS[event.key];
    if (scale) this.#zoomTo(scale, this.#cursor);
    else if (direction) this.#moveCursor(direction, event.shiftKey);
    else if (event.key === "Enter" || event.key === " ") this.#listeners.onPick?.(this.#toImagePosition(this.#cursor));
    else return;
    event.preventDefault();
  }

  /** Move the cursor, and pan by the distance that it would leave the viewport. With no `onPick`, only pan. */
  #moveCursor(direction, isFine) {
    const sides = [this.#element.clientWidth, this.#element.clientHeight];
    const target = this.#cursor.map((fraction, axis) => fraction + direction[axis] * (isFine ? 1 : 20) / sides[axis]);
    if (this.#listeners.onPick) this.#cursor = target.map(fraction => clamp(fraction, 0, 1));
    this.#panBy(target.map((fraction, axis) => fraction - this.#cursor[axis]));
  }

  #render() {
    const [x, y] = this.#origin;
    const properties = {scale: this.#scale, x, y, "cursor-x": this.#cursor[0], "cursor-y": this.#cursor[1]};
    for (const [name, value] of Object.entries(properties)) this.#element.style.setProperty(`--${name}`, value);
    const isZoomed = this.#scale > 1;
    this.#element.classList.toggle("zoomed", isZoomed);
    this.#element.classList.toggle("pickable", Boolean(this.#listeners.onPick));
    const toggle = this.#zoomControls.querySelector("[data-action=toggle-zoom]");
    setText(toggle, isZoomed ? `${Math.round(100 * this.#scale / this.#fullSizeScale)}% · Fit` : "Zoom to 100%");
    toggle.disabled = !isZoomed && this.#fullSizeScale <= 1;
  }
}
