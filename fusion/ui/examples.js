// The examples' tiles, and the description and credit of the example in the slots.

class ExampleGallery {
  #root;
  #examples;

  /** `onSelect(example)` is called with the element of `examples` whose tile was clicked. */
  constructor(root, examples, onSelect) {
    this.#root = root;
    this.#examples = examples;
    root.querySelector(".examples").replaceChildren(...examples.map(example => createElement(
      "button",
      {onclick: () => onSelect(example), title: example.description, className: example.is_video ? "video-example" : ""},
      createElement("img", {src: getFileUrl(example.thumbnail), alt: ""}),
      createElement("span", {}, example.title),
    )));
  }

  render = skipUnchanged(slots => {
    const getNames = fileLists => fileLists.flat().map(({name, digest}) => digest ?? name).toSorted();
    const selected = this.#examples.find(({scene}) => isEqual(getNames(scene.slots), getNames(slots)));
    this.#root.querySelectorAll(".examples button").forEach((tile, index) => {
      tile.setAttribute("aria-pressed", this.#examples[index] === selected);
    });
    const note = this.#root.querySelector(".example-note");
    note.hidden = !selected?.credit;
    if (note.hidden) return;
    const {title, description, credit, credit_url} = selected;
    const creditNode = credit_url ? createElement("a", {href: credit_url, target: "_blank"}, credit) : credit;
    note.replaceChildren(createElement("b", {}, `${title}. `), `${description} `, creditNode);
  });
}
