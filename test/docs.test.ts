import {
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import ts from 'typescript';
import { expect, onTestFinished, test } from 'vitest';
import { PAGES, RELEASED_SNIPPETS, snippetsOf } from './support/manual.js';

const read = (path: string) => readFileSync(path, 'utf8');

test('the snippets of this manual and of released ones, and the type tests, compile against the built package', () => {
  // Inside the package, where 'tidemark' resolves to itself.
  mkdirSync('.tidemark', { recursive: true });
  const folder = mkdtempSync('.tidemark/snippets-');
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const released = readdirSync(RELEASED_SNIPPETS).map((name) => join(RELEASED_SNIPPETS, name));
  const snippets = [...PAGES, ...released].flatMap((page) =>
    snippetsOf(page).map((code, index) => {
      const file = join(folder, `${page.replace(/\W/g, '-')}-${index + 1}.ts`);
      writeFileSync(file, code);
      return file;
    }),
  );
  const program = ts.createProgram([...snippets, 'test/types.check.ts', 'test/wrong-rows.check.ts'], {
    ...{ strict: true, noEmit: true, skipLibCheck: true, types: ['node'] },
    ...{ module: ts.ModuleKind.NodeNext, target: ts.ScriptTarget.ES2023 },
  });

  const errors = ts
    .getPreEmitDiagnostics(program)
    .map(
      ({ file, messageText }) => `${file?.fileName}: ${ts.flattenDiagnosticMessageText(messageText, '\n')}`,
    );
  expect(snippets.length).toBeGreaterThan(10);
  const complaints = ["The column 'cents' can't take a string", "The rows lack the column 'account'"];
  // Each is one line.
  expect(errors).toEqual(complaints.map((text) => expect.stringMatching(`^test/wrong-rows.*"${text}"'.$`)));
});

test("the manual's links lead somewhere", () => {
  const anchorsOf = (path: string) =>
    [...read(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w -]/g, '')
        .replaceAll(' ', '-'),
    );
  const broken = PAGES.flatMap((page) =>
    [...read(page).matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)]
      .filter(([, file, anchor]) => {
        const path = file ? resolve(dirname(page), file) : page;
        return !existsSync(path) || (anchor && !anchorsOf(path).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});
