// The scene on the screen: file references, input options and alignment edits. Each change makes a new object.

const EMPTY_SCENE = {slots: [[], []], leftover_slot: null, labels: [], options: {}, alignment_edits: []};

class SceneStore {
  #storage;
  #onChange;
  #lastEdit = Promise.resolve();
  #pendingEdits = new Set();
  scene;
  /** The last edit's `{text, isError, panel}`, or undefined. */
  status;

  /** `initialScene` has the fields of the scene that is shown if `storage` has none. */
  constructor(storage, initialScene, onChange) {
    this.#storage = storage;
    this.#onChange = onChange;
    this.scene = {...EMPTY_SCENE, ...initialScene, ...storage.load()};
  }

  get pendingEdits() {
    return [...this.#pendingEdits];
  }

  /** Start from the fields in `scene`. Pending edits belong to the previous scene and are discarded. */
  reset(scene) {
    this.#pendingEdits.clear();
    this.#lastEdit = Promise.resolve();
    this.#commit({...EMPTY_SCENE, ...scene});
  }

  /**
   * Apply `getChanges(scene)` after all earlier edits, so that edits take effect in the order of the user's actions,
   * however long their uploads take. It returns `{changes, notice}`, or `{error}` to leave the scene unchanged.
   * `details` has the `panel` that shows the status, and the `slot` and `names` of an upload.
   */
  edit(getChanges, details = {}) {
    const edit = {...details};
    this.#pendingEdits.add(edit);
    this.#lastEdit = this.#lastEdit.then(() => getChanges(this.scene)).catch(({message}) => ({error: message}))
      .then(({changes, notice, error}) => {
        if (!this.#pendingEdits.delete(edit)) return;
        const text = error ?? notice;
        this.#commit({...this.scene, ...changes}, text ? {text, isError: Boolean(error), panel: edit.panel} : undefined);
      }).catch(reportError);
    this.#onChange();
  }

  /** `edit` for a change that needs no request: `getChanges(scene)` returns the changed fields. */
  update(getChanges) {
    this.edit(scene => ({changes: getChanges(scene)}));
  }

  getStatus(panel) {
    return this.status?.panel === panel ? this.status : undefined;
  }

  #commit(scene, status) {
    this.scene = scene;
    this.status = status;
    this.#storage.save(scene);
    this.#onChange();
  }
}
