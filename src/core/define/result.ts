import { describeError, PermanentError } from '../errors.js';
import { LIMITS } from '../limits.js';

/** A step's result as it is stored. What JSON would silently change, such as NaN or a Map, is refused. */
export function encodeResult(result: unknown): string {
  let json: string;
  try {
    json = JSON.stringify({ result }, refuseLossy);
  } catch (error) {
    throw new PermanentError(`A step must return JSON: ${describeError(error)}`);
  }
  if (Buffer.byteLength(json) > LIMITS.resultBytes) {
    throw new PermanentError(
      `A step's result may take ${LIMITS.resultBytes / 2 ** 20} MiB of JSON at most. ` +
        'Read large data in .replace(), as an async iterable or a file.',
    );
  }
  return json;
}

export function decodeResult(json: string): unknown {
  return (JSON.parse(json) as { result?: unknown }).result;
}

function refuseLossy(key: string, value: unknown): unknown {
  const kind = Object.prototype.toString.call(value).slice('[object '.length, -1);
  if (kind === 'Number' && !Number.isFinite(value)) throw new Error(`'${key}' is ${value as number}`);
  if (!['Object', 'Array', 'String', 'Number', 'Boolean', 'Null', 'Undefined'].includes(kind)) {
    throw new Error(`'${key}' is a ${kind}`);
  }
  return value;
}
