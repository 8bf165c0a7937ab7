// Scenarios in the address: #model=gpt-2&days=3, and b.model=... for a second one.
// They follow the #, which a browser keeps to itself, so a whole config.json fits.

const PREFIXES = ["", "b."];

export function scenariosInAddress() {
  const scenarios = [{}, {}];
  for (const [key, value] of new URLSearchParams(location.hash.slice(1) || location.search)) {
    const side = key.startsWith(PREFIXES[1]) ? 1 : 0;
    scenarios[side][key.slice(PREFIXES[side].length).replaceAll("-", "_")] = value;
  }
  return scenarios.filter((inputs) => Object.keys(inputs).length);
}

// A step is a change that the Back button should undo, unlike each letter that is typed.
export function putInAddress(scenarios, isStep) {
  const pairs = scenarios.flatMap((inputs, side) =>
    Object.entries(inputs).map(([name, value]) => [PREFIXES[side] + name, value]),
  );
  const address = `${location.pathname}#${new URLSearchParams(pairs)}`;
  history[isStep ? "pushState" : "replaceState"](null, "", address);
}
