/** A successful response, read whole. */
export interface Answer {
  status: number;
  statusText: string;
  headers: [string, string][];
  url: string;
  redirected: boolean;
  body: Uint8Array;
}

/** Fields that change with each answer, and say nothing of what was asked or by whom. */
export const INCIDENTAL =
  /request_?id|trace|took|elapsed|duration|expir|issued|generated|time(stamp)?$|_at$|^(ts|now|ttl|iat|exp|nbf|jti|nonce)$/i;

export function toResponse(
  { status, statusText, headers, url, redirected }: Omit<Answer, 'body'>,
  body: Uint8Array | ReadableStream | null,
): Response {
  const response = new Response([204, 205].includes(status) ? null : body, { status, statusText, headers });
  return Object.defineProperties(response, { url: { value: url }, redirected: { value: redirected } });
}

/**
 * Passes a response on as it arrives, and gives `onWhole` the answer before the reader sees its end.
 * It reads ahead up to `limit` bytes, and a longer body only passes through.
 * `recorded` settles when there is nothing more to record, and rejects if the body broke off.
 */
export function record(
  response: Response,
  limit: number,
  onWhole: (answer: Answer) => Promise<void>,
): { response: Response; recorded: Promise<void> } {
  const { status, statusText, url, redirected, body } = response;
  const head = { status, statusText, url, redirected, headers: [...response.headers] };
  if (!body) return { response, recorded: onWhole({ ...head, body: new Uint8Array() }) };

  const chunks: Uint8Array[] = [];
  let size = 0;
  let giveUp: () => void;
  const givenUp = new Promise<void>((resolve) => (giveUp = resolve));
  const recorder = new TransformStream<Uint8Array, Uint8Array>(
    {
      transform(chunk, controller) {
        size += chunk.length;
        if (size <= limit) {
          chunks.push(chunk);
        } else {
          chunks.length = 0;
          giveUp();
        }
        controller.enqueue(chunk);
      },
      async flush() {
        if (size <= limit) await onWhole({ ...head, body: Buffer.concat(chunks) });
      },
    },
    undefined,
    new ByteLengthQueuingStrategy({ highWaterMark: Math.max(limit, 0) + 1 }),
  );
  return {
    response: toResponse(head, recorder.readable),
    recorded: Promise.race([body.pipeTo(recorder.writable), givenUp]),
  };
}

export type Field = [name: string, value: unknown];

/** The fields of a JSON body, however deep in objects. An array is one field, and so is text that isn't JSON. */
export function fieldsOf(body: Uint8Array): Field[] {
  const flatten = ([name, value]: Field): Field[] =>
    typeof value === 'object' && value !== null && !Array.isArray(value)
      ? Object.entries(value).flatMap(flatten)
      : [[name, value]];
  const text = new TextDecoder().decode(body);
  try {
    return flatten(['', JSON.parse(text)]);
  } catch {
    return [['', text.trim()]];
  }
}
