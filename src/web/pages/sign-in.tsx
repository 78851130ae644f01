import type { FC } from 'hono/jsx';
import { Text } from '../parts/inputs.js';
import { Layout } from '../parts/layout.js';

export const SignIn: FC<{ name: string; refused: boolean }> = ({ name, refused }) => {
  const form = {
    fields: { name },
    error: refused ? { field: 'token', message: 'That is not the token.' } : undefined,
  };
  return (
    <Layout title="Sign in">
      <form class="card alone" method="post">
        <h1>Sign in</h1>
        <Text
          form={form}
          name="name"
          label="Your name"
          hint="It goes on the record of what you start or steer"
        />
        <Text
          form={form}
          name="token"
          type="password"
          label="Token"
          hint="The one this page was started with"
        />
        <button class="button primary">Sign in</button>
      </form>
    </Layout>
  );
};
