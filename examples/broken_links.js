// Finds links in Markdown files that lead to no file of the repository, and fails if there are any.
//
//   pinfold run --read-only examples/broken_links.js

const paths = (await tools.find({ pattern: "*" })).split("\n").filter(Boolean);
const present = new Set(["", ...paths.map((path) => path.replace(/\/$/, ""))]);

function resolve(page, target) {
  const steps = target.startsWith("/") ? [] : page.split("/").slice(0, -1);
  for (const step of target.split("/")) {
    if (step === ".." && steps.length && steps.at(-1) !== "..") steps.pop();
    else if (step && step !== ".") steps.push(step);
  }
  return steps.join("/");
}

async function brokenLinksIn(page) {
  const broken = [];
  let inCode = false;
  for (const [index, line] of (await tools.read({ path: page })).split("\n").entries()) {
    if (/^\s*(```|~~~)/.test(line)) inCode = !inCode;
    if (inCode) continue;
    for (const [, target] of line.replace(/`[^`]*`/g, "").matchAll(/\]\(([^)#?\s]+)[^)]*\)/g)) {
      const isUrl = /^([a-z][a-z0-9+.-]*:|\/\/)/i.test(target);
      if (!isUrl && !present.has(resolve(page, target.replaceAll("%20", " ")))) {
        broken.push(`${page}:${index + 1}: ${target}`);
      }
    }
  }
  return broken;
}

const pages = paths.filter((path) => /\.md$/i.test(path));
const broken = (await Promise.all(pages.map(brokenLinksIn))).flat();
broken.forEach((line) => text(line));
if (broken.length) throw new Error(`${broken.length} broken links`);
return `No broken links in ${pages.length} pages`;
