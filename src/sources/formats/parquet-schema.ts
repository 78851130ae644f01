import { quote } from '../../core/text.js';
import type { FileColumn } from './scan.js';

/** A row of DuckDB's `parquet_schema`, which lists a tree with each node before its children. */
export interface SchemaNode {
  name: string;
  type: string | null;
  children: number | null;
  precision: number | null;
}

interface Tree {
  node: SchemaNode;
  children: Tree[];
}

function takeTree(nodes: Iterator<SchemaNode>): Tree {
  const node = nodes.next().value as SchemaNode;
  return { node, children: Array.from({ length: node.children ?? 0 }, () => takeTree(nodes)) };
}

/** Why DuckDB would change the values of a column, if it would. */
function refusalOf({ node, children }: Tree): string | undefined {
  if ((node.precision ?? 0) > 38 && children.length === 0) {
    return `The file has it as a decimal of ${node.precision} digits, and one of more than 38 can't be read exactly. Have it written as text, or with fewer digits.`;
  }
  const names = children.map((child) => child.node.name.toLowerCase());
  const twice = names.find((name, index) => names.indexOf(name) < index);
  if (twice !== undefined)
    return `It has two fields called ${quote(twice)} in some case, and one would be renamed.`;
  return children.map(refusalOf).find(Boolean);
}

const hasInt96 = ({ node, children }: Tree): boolean => node.type === 'INT96' || children.some(hasInt96);

/**
 * How to read Spark's INT96 times, whose nanoseconds DuckDB otherwise cuts off. A `timestamp_ns` ends in 2262, so
 * it is only for those inside lists and structs.
 */
export function int96Reading(schema: SchemaNode[]): 'struct' | 'timestamp_ns' {
  return takeTree(schema.values()).children.some((column) => column.children.some(hasInt96))
    ? 'timestamp_ns'
    : 'struct';
}

/** The columns under the file's own names, which DuckDB changes where two differ only in case. */
export function columnsOf(schema: SchemaNode[], types: string[]): FileColumn[] {
  return takeTree(schema.values()).children.map((column, index): FileColumn => {
    const { name } = column.node;
    const [type, expression] = [types[index]!, `c${index}`];
    // Parquet's Null type, which is what some writers give a column with no values.
    if (type === '"NULL"') return { name, type: 'VARCHAR', expression: 'null::varchar' };
    if (column.node.type === 'INT96' && type.startsWith('STRUCT')) {
      // No type of DuckDB's has both its range and its nanoseconds, so it is judged by its text.
      const text = `${expression}.date::varchar || ' ' || ${expression}.time::varchar`;
      return { name, type: 'INT96', expression: text };
    }
    return { name, type, expression, refusal: refusalOf(column) };
  });
}
