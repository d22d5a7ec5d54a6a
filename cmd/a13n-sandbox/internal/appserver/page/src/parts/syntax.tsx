import type { RootContent } from "hast";
import bash from "highlight.js/lib/languages/bash";
import cpp from "highlight.js/lib/languages/cpp";
import csharp from "highlight.js/lib/languages/csharp";
import css from "highlight.js/lib/languages/css";
import dockerfile from "highlight.js/lib/languages/dockerfile";
import go from "highlight.js/lib/languages/go";
import ini from "highlight.js/lib/languages/ini";
import java from "highlight.js/lib/languages/java";
import javascript from "highlight.js/lib/languages/javascript";
import json from "highlight.js/lib/languages/json";
import kotlin from "highlight.js/lib/languages/kotlin";
import makefile from "highlight.js/lib/languages/makefile";
import markdown from "highlight.js/lib/languages/markdown";
import php from "highlight.js/lib/languages/php";
import python from "highlight.js/lib/languages/python";
import ruby from "highlight.js/lib/languages/ruby";
import rust from "highlight.js/lib/languages/rust";
import sql from "highlight.js/lib/languages/sql";
import swift from "highlight.js/lib/languages/swift";
import typescript from "highlight.js/lib/languages/typescript";
import xml from "highlight.js/lib/languages/xml";
import yaml from "highlight.js/lib/languages/yaml";
import { createLowlight } from "lowlight";
import type { ComponentChildren } from "preact";
import { useMemo } from "preact/hooks";

// Unlike highlight.js by itself, it gives a tree and no markup. A language's aliases are mostly its files' extensions.
const highlighter = createLowlight({
  bash, cpp, csharp, css, dockerfile, go, ini, java, javascript, json, kotlin, makefile, markdown, php, python, ruby, rust, sql, swift, typescript, xml, yaml,
});
highlighter.registerAlias({ cpp: "c" });

export function languageOf(path: string): string | undefined {
  const extension = path.split(/[./]/).pop() ?? "";
  return highlighter.registered(extension) ? extension : undefined;
}

function elementOf(node: RootContent): ComponentChildren {
  if (node.type !== "element") return node.type === "text" ? node.value : null;
  const classes = node.properties.className;
  return <span class={Array.isArray(classes) ? classes.join(" ") : undefined}>{node.children.map(elementOf)}</span>;
}

/** Colours one line by itself, so that a window of a file costs no more than its lines. */
export function Coloured({ text, language }: { text: string; language?: string }) {
  return useMemo(() => <>{language ? highlighter.highlight(language, text).children.map(elementOf) : text}</>, [text, language]);
}
