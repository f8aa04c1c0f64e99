// Builds elements. Strings only ever become text nodes, so no stored value can become markup.

/** @typedef {Node | string | false | null | undefined} Child */

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">> & { style?: Partial<CSSStyleDeclaration> }} [properties]
 * @param {...Child} children
 */
export function h(tag, { style, ...properties } = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  Object.assign(element.style, style);
  element.append(fragment(...children));
  return /** @type {HTMLElementTagNameMap[Tag]} */ (element);
}

/** @param {string} className @param {...Child} children */
export const div = (className, ...children) => h("div", { className }, ...children);

/** @param {string} className @param {...Child} children */
export const span = (className, ...children) => h("span", { className }, ...children);

/** @param {...Child} children */
export function fragment(...children) {
  const nodes = document.createDocumentFragment();
  for (const child of children) if (child) nodes.append(child);
  return nodes;
}
