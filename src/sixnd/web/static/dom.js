export const byId = (id) => document.getElementById(id);
export const all = (selector, within = document) => [...within.querySelectorAll(selector)];
export const element = (tag, properties) => Object.assign(document.createElement(tag), properties);

export const button = (textContent, onclick, className = "link") =>
  element("button", { type: "button", className, textContent, onclick });

export const escaped = (textContent) => element("span", { textContent }).innerHTML;
