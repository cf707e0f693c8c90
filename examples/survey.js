// Surveys a repository: its languages, its largest files and its open notes.
// It reads every source file and prints some twenty lines. It needs no model and no shell.
//
//   cd YOUR_PROJECT && pinfold run PATH/TO/survey.js

const LANGUAGES = {
  c: "C", h: "C", cc: "C++", cpp: "C++", hpp: "C++", cs: "C#", css: "CSS", go: "Go",
  html: "HTML", java: "Java", js: "JavaScript", jsx: "JavaScript", mjs: "JavaScript",
  kt: "Kotlin", lua: "Lua", md: "Markdown", php: "PHP", py: "Python", rb: "Ruby", rs: "Rust",
  rst: "reStructuredText", scala: "Scala", sh: "Shell", sql: "SQL", swift: "Swift",
  toml: "TOML", ts: "TypeScript", tsx: "TypeScript", yaml: "YAML", yml: "YAML",
};

const rows = (text) => text.split("\n").filter(Boolean);
const number = (n) => String(n).replace(/\B(?=(\d{3})+$)/g, ",");
const languageOf = (path) => {
  const extension = path.slice(path.lastIndexOf(".") + 1).toLowerCase();
  return path.includes(".") && Object.hasOwn(LANGUAGES, extension) ? LANGUAGES[extension] : null;
};

// Only the count is kept of each file, so the repository may be far larger than the VM's memory.
async function measure(path) {
  const text = await tools.read({ path });
  let lines = text && !text.endsWith("\n") ? 1 : 0;
  for (let at = text.indexOf("\n"); at >= 0; at = text.indexOf("\n", at + 1)) lines++;
  return { path, language: languageOf(path), lines };
}

function section(title, entries, limit) {
  if (!entries.length) return;
  const top = entries.sort((a, b) => b[0] - a[0] || (a[1] < b[1] ? -1 : 1)).slice(0, limit);
  text(`\n${title}\n` + top.map(([n, label]) => `${number(n).padStart(10)}  ${label}`).join("\n"));
}

const paths = rows(await tools.find({ pattern: "*" })).filter((path) => !path.endsWith("/"));
const [measured, notes] = await Promise.all([
  Promise.allSettled(paths.filter(languageOf).map(measure)),
  tools.grep({ pattern: String.raw`\b(TODO|FIXME|XXX)\b` }).then(rows),
]);
const files = measured.filter((each) => each.status === "fulfilled").map((each) => each.value);
const linesOf = (some) => some.reduce((sum, file) => sum + file.lines, 0);

text(`${number(paths.length)} files; ${number(linesOf(files))} lines in ${number(files.length)} source files`);
if (files.length < measured.length) text(`${measured.length - files.length} could not be read as text`);

section(
  "Lines by language",
  [...Map.groupBy(files, (file) => file.language)].map(([name, some]) => [linesOf(some), name]),
  8,
);
section("Longest files", files.map((file) => [file.lines, file.path]), 5);
section(
  `TODO, FIXME and XXX: ${number(notes.length)} in all`,
  [...Map.groupBy(notes, (row) => row.split(/:\d+: /)[0])].map(([path, some]) => [some.length, path]),
  5,
);
