// The editor under the Alignment view. Points are recorded and drawn in the browser, so no click waits for the server.

const ALIGNMENT_HINTS = {
  none: "Click the same point in both images. One pair shifts, two also scale and rotate, and three or more fit an affine transform.",
  visible: "Now click the same point in the visible image.",
  infrared: "Now click the same point in the thermal image.",
};

class AlignmentEditor {
  #root;
  #store;
  #pickers;
  #viewports;

  constructor(root, config, store, transport) {
    this.#root = root;
    this.#store = store;
    this.#pickers = [...root.querySelectorAll(".picker")];
    this.#viewports = this.#pickers.map((picker, slot) => new Viewport(picker, {
      onPick: position => store.update(scene => ({alignment_edits: [...scene.alignment_edits, {slot, position}]})),
    }));
    onAction(root, "undo", () => store.update(scene => ({alignment_edits: scene.alignment_edits.slice(0, -1)})));
    onFilesPicked(root.querySelector("input"), files => {
      uploadToScene(store, transport, config, "load_alignment", files, {panel: "alignment"});
    });
  }

  /** `images` is the response of `render_alignment_images` for the files in the slots, or undefined. */
  render(images) {
    const edits = this.#store.scene.alignment_edits;
    const points = edits.slice(edits.findLastIndex(edit => edit.file) + 1);
    const positions = [0, 1].map(slot => points.filter(point => point.slot === slot).map(point => point.position));
    this.#renderPickers(images?.images, positions);
    const surplus = positions[0].length - positions[1].length;
    const text = ALIGNMENT_HINTS[surplus > 0 ? "infrared" : surplus < 0 ? "visible" : "none"];
    setStatus(this.#root.querySelector(".status"), this.#store.getStatus("alignment") ?? {text});
    this.#root.querySelector("[data-action=undo]").disabled = !edits.length && !this.#store.pendingEdits.length;
  }

  #renderPickers = skipUnchanged((images, positions) => this.#pickers.forEach((picker, slot) => {
    const image = images?.[slot];
    picker.hidden = !image;
    setImage(picker.querySelector(".canvas"), image && getFileUrl(image.path), "");
    if (image) this.#viewports[slot].setImageSize(image.size);
    this.#viewports[slot].renderPoints(positions[slot], positions[slot].map((_, index) => String(index + 1)));
  }));
}
