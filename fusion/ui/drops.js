// A file that is dropped outside the slots must not navigate away from the page.
for (const kind of ["dragover", "drop"]) addEventListener(kind, event => event.preventDefault());
