// All text reaches the page through these, as text nodes: nothing is ever parsed as markup.
"use strict";

const byId = (id) => document.getElementById(id);

function element(tag, className = "", ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children);
  return made;
}

// Leaving equal text alone keeps a reader's selection, and keeps screen readers quiet.
function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

const shownItems = new WeakMap();

// One child for each item. Only those that have changed are made again.
function setChildren(parent, items, make) {
  const before = shownItems.get(parent) ?? new Map();
  const after = new Map();
  for (const item of items) {
    let key = JSON.stringify(item);
    while (after.has(key)) key += "+";
    after.set(key, before.get(key) ?? make(item));
  }
  shownItems.set(parent, after);
  arrange(parent, [...after.values()]);
}

// Moves as few children as it can, since a moved one loses the focus.
function arrange(parent, children) {
  const wanted = new Set(children);
  for (const child of [...parent.children]) if (!wanted.has(child)) child.remove();
  let next = parent.firstElementChild;
  for (const child of children) {
    if (child === next) next = next.nextElementSibling;
    else parent.insertBefore(child, next);
  }
}

function mark(level) {
  const made = element("span", "mark");
  made.dataset.level = level;
  return made;
}

const cssColor = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
