// Text only ever enters the page as text nodes.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export function tinted(node, colour) {
  node.style.setProperty("--colour", colour);
  return node;
}

export function showProblem(text, isAdvice = false) {
  byId("problem").classList.toggle("advice", isAdvice);
  byId("problem").hidden = !text;
  byId("problem").firstChild.textContent = text;
}
