import type { FC } from 'hono/jsx';
import { Layout } from '../parts/layout.js';

const TITLES: Partial<Record<number, string>> = {
  404: 'Not found',
  500: 'Something went wrong',
  503: 'A server can’t be reached',
};

export const Trouble: FC<{ status: number; message: string; wasChange: boolean }> = (props) => {
  const title = TITLES[props.status] ?? (props.wasChange ? 'That was refused' : 'This can’t be shown');
  const isOutage = props.status === 503;
  return (
    <Layout title={title} refresh={isOutage && !props.wasChange ? 3 : undefined}>
      <div class="card alone">
        <h1>{title}</h1>
        <p role="alert">{props.message}</p>
        {isOutage ? (
          <p class="soft">
            {props.wasChange
              ? 'Reload this page to send the form again.'
              : 'This page will come back by itself.'}
          </p>
        ) : (
          <a class="button" href={props.wasChange ? '' : '/'}>
            {props.wasChange ? 'Go back' : 'Go to the overview'}
          </a>
        )}
      </div>
    </Layout>
  );
};
