// Many small hourly pipelines. `BENCH_SCALE` says how many, since when, and at which minute of the hour they tick.
import { defineConfig, hourly, pipeline, table } from 'tidemark';

const { pipelines, since, minute } = JSON.parse(process.env.BENCH_SCALE!) as {
  pipelines: number;
  since: string;
  minute: number;
};

export default defineConfig({
  pipelines: Array.from({ length: pipelines }, (_, index) =>
    pipeline(`p${index}`, {
      partitions: hourly({ since }),
      schedule: `${minute} * * * *`,
      deadline: '3h',
    }).replace(table(`p${index}`, { partitionColumn: 'hour', columns: { amount: 'integer' } }), () => [
      { amount: index },
    ]),
  ),
});
