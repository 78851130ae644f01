// A private PostgreSQL cluster on disk: a folder that holds `data` and `password`.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomBytes } from 'node:crypto';
import { existsSync } from 'node:fs';
import { chmod, chown, mkdir, mkdtemp, realpath, rename, rm, symlink, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { isRoot, run, type Account } from './programs.js';

export const SUPERUSER = 'tidemark';

const SHARED_PLACE = '/var/lib/tidemark';

/** PostgreSQL refuses to run as root. */
export function serverAccount(): Account {
  const id = (flag: string): number => Number(execFileSync('id', [flag, 'nobody']));
  return isRoot ? { uid: id('-u'), gid: id('-g') } : {};
}

/** The cluster's folder. It is in `directory`, or linked from there if `account` cannot get so far. */
export async function placeCluster(directory: string, account: Account): Promise<string> {
  const place = join(directory, 'cluster');
  await mkdir(directory, { recursive: true });
  await chmod(directory, 0o711);
  if (!existsSync(place)) {
    await rm(place, { force: true });
    if (spawnSync('/bin/sh', ['-c', 'test -x "$0"', directory], account).status === 0) {
      await mkdir(place, { mode: 0o700 });
    } else {
      await mkdir(SHARED_PLACE, { recursive: true });
      await chmod(SHARED_PLACE, 0o711);
      await symlink(await mkdtemp(join(SHARED_PLACE, 'cluster-')), place);
    }
    await giveTo(account, place);
  }
  return realpath(place);
}

/** `data` appears only once it is whole, so an interrupted start leaves nothing to trip over. */
export async function createCluster(cluster: string, postgres: string, account: Account): Promise<void> {
  const password = join(cluster, 'password');
  const draft = join(cluster, 'draft');
  await writeFile(password, randomBytes(18).toString('hex'), { mode: 0o600 });
  await giveTo(account, password);
  await rm(draft, { recursive: true, force: true });
  const access = [`--username=${SUPERUSER}`, `--pwfile=${password}`, '--auth=scram-sha-256'];
  await run(
    join(dirname(postgres), 'initdb'),
    [...access, '--encoding=UTF8', '--locale=C', '--no-sync', draft],
    {
      ...account,
      cwd: cluster,
    },
  );
  await rename(draft, join(cluster, 'data'));
}

function giveTo({ uid = -1, gid = -1 }: Account, path: string): Promise<void> {
  return chown(path, uid, gid);
}
