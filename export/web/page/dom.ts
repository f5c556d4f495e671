// What the views share. Text reaches the page only as text nodes, and so is never markup.

export const find = <T extends HTMLElement>(selector: string) =>
  document.querySelector<T>(selector)!;

export function element(tag: string, className: string, ...children: (Node | string)[]) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

export function showView(name: string): void {
  find("#task").replaceChildren(find<HTMLTemplateElement>(`#${name}-view`).content.cloneNode(true));
}

export function onFile(input: HTMLInputElement, use: (file: File) => void): void {
  input.onchange = () => {
    const [file] = input.files!;
    input.value = ""; // So that the same file can be chosen again, once it is mended.
    if (file) use(file);
  };
}
