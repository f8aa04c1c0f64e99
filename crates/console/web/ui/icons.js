// Line icons on a grid of 24.

const PATHS = {
  explore: "M4 4v16h16M8.5 16v-4M13 16V7M17.5 16v-6",
  editor: "M8 7l-5 5 5 5M16 7l5 5-5 5M13.5 5l-3 14",
  persisted: "M4 6c0-4 16-4 16 0s-16 4-16 0v12c0 4 16 4 16 0V6M4 12c0 4 16 4 16 0",
  rules: "M6 10a6 6 0 0 1 12 0c0 5 2 7 2 7H4s2-2 2-7M10 21h4",
  jobs: "M3 12a9 9 0 1 0 18 0 9 9 0 1 0-18 0M12 7v5l3 2",
  cluster: "M4 4h16v6H4zM4 14h16v6H4zM8 7h.01M8 17h.01",
  theme: "M20 14A8 8 0 1 1 10 4a7 7 0 0 0 10 10",
  copy: "M9 9h11v11H9zM5 15H4V4h11v1",
  link: "M10 14l4-4M11 7l2-2a4.2 4.2 0 0 1 6 6l-2 2M13 17l-2 2a4.2 4.2 0 0 1-6-6l2-2",
  run: "M7 4l13 8-13 8z",
  add: "M12 5v14M5 12h14",
  remove: "M6 6l12 12M18 6L6 18",
};

/** @typedef {keyof typeof PATHS} Icon */

/** @param {Icon} name */
export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag));
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.setAttribute("aria-hidden", "true");
  path.setAttribute("d", PATHS[name]);
  svg.append(path);
  return svg;
}
