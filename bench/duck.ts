import { DuckDBInstance } from '@duckdb/node-api';

/** Runs one statement in DuckDB, which makes the benchmark's files. */
export async function duck(statement: string): Promise<void> {
  const instance = await DuckDBInstance.create(':memory:', { autoinstall_known_extensions: 'false' });
  const connection = await instance.connect();
  await connection.run(statement);
  connection.closeSync();
  instance.closeSync();
}
