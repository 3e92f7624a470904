// Builds and updates elements. Strings only ever become text nodes and attribute values.

const SVG = "http://www.w3.org/2000/svg";
const HIDDEN = /[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

/** Shows terminal escapes, and characters that would reorder the text around them. */
export function visible(text) {
  return String(text).replace(HIDDEN, (character) => {
    const code = character.charCodeAt(0);
    return code < 32
      ? String.fromCharCode(0x2400 + code)
      : `\\u${code.toString(16).padStart(4, "0")}`;
  });
}

function nodesOf(children) {
  return children
    .flat(Infinity)
    .filter((child) => child || child === 0)
    .map((child) => (child instanceof Node ? child : document.createTextNode(visible(child))));
}

function build(element, classes, rest) {
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) {
      (element.handlers ??= {})[name] = element[name] = value;
    } else if (name === "style") {
      for (const property in value) element.style.setProperty(property, value[property]);
    } else if (name.startsWith("aria-") ? value != null : value != null && value !== false) {
      element.setAttribute(name, visible(value));
    }
  }
  element.classList.add(...classes);
  for (const child of nodesOf(rest)) element.append(child);
  return element;
}

/** h("a.button", { href }, "text", child, [more]). The attributes are optional. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, rest);
}

export function svg(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS(SVG, tag), classes, rest);
}

/**
 * Gives `parent` these children, changing only what differs, so that live updates keep the focus,
 * the selection and scroll positions. An element with another `data-key` is replaced, not reused.
 */
export function render(parent, ...children) {
  const wanted = nodesOf(children);
  const present = [...parent.childNodes];
  wanted.forEach((next, place) => {
    const old = present[place];
    if (old === next) return;
    if (!old || old.parentNode !== parent) {
      parent.insertBefore(next, parent.childNodes[place] ?? null);
    } else if (old.nodeName !== next.nodeName || old.dataset?.key !== next.dataset?.key) {
      old.replaceWith(next);
    } else if (old.nodeType === Node.TEXT_NODE) {
      if (old.data !== next.data) old.data = next.data;
    } else {
      update(old, next);
    }
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function update(old, next) {
  for (const name of old.getAttributeNames()) {
    // Whether a <details> is open is the user's choice.
    if (!next.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (name === "open" || old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = next.style.cssText;
    else old.setAttribute(name, value);
    // Once a field has been edited, it no longer follows its attribute.
    if (name === "value" && old !== document.activeElement) old.value = value;
  }
  if (old.type === "checkbox") old.checked = next.checked;
  for (const name in { ...old.handlers, ...next.handlers })
    old[name] = next.handlers?.[name] ?? null;
  old.handlers = next.handlers;
  render(old, [...next.childNodes]);
}
