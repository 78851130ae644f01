// The sandbox as a program. It enforces the budget in BILLING_QUOTA.
import { billingApi } from '../billing.js';
import { SANDBOX_KEY, startSandbox } from './server.js';

const { SANDBOX_HOST: host = '127.0.0.1', SANDBOX_PORT: port = '8235' } = process.env;
const { url } = await startSandbox({ ...billingApi, host, port: Number(port) });
console.log(`The billing sandbox serves made-up data at ${url}. Its API key is '${SANDBOX_KEY}'.`);
