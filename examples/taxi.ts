// Loads New York's green taxi trips, one published file a month, when someone asks for it.
import { bigQueryTable, fileTable, monthly, parquet, pipeline, table, type Target } from 'tidemark';

const TLC = 'https://d37ci6vzurychx.cloudfront.net/trip-data';

/** `TLC_SOURCE` is a folder, a bucket or a URL that holds the files. */
function fileOf(month: string): string {
  return `${(process.env.TLC_SOURCE || TLC).replace(/\/$/, '')}/green_tripdata_${month}.parquet`;
}

// There is no key, since a fare and its reversal look alike. Times are New York's wall clock.
const definition = {
  partitionColumn: 'month',
  columns: {
    pickup_at: 'timestamp',
    dropoff_at: 'timestamp',
    vendor_id: 'integer?',
    store_and_fwd_flag: 'text?',
    ratecode_id: 'integer?',
    pickup_location_id: 'integer?',
    dropoff_location_id: 'integer?',
    passenger_count: 'integer?',
    trip_distance: 'double precision?',
    payment_type: 'integer?',
    trip_type: 'integer?',
    fare_amount: 'numeric(10,2)?',
    extra: 'numeric(10,2)?',
    mta_tax: 'numeric(10,2)?',
    tip_amount: 'numeric(10,2)?',
    tolls_amount: 'numeric(10,2)?',
    ehail_fee: 'numeric(10,2)?',
    improvement_surcharge: 'numeric(10,2)?',
    congestion_surcharge: 'numeric(10,2)?',
    cbd_congestion_fee: 'numeric(10,2)?',
    total_amount: 'numeric(10,2)',
  },
} as const;

const rename = {
  lpep_pickup_datetime: 'pickup_at',
  lpep_dropoff_datetime: 'dropoff_at',
  VendorID: 'vendor_id',
  RatecodeID: 'ratecode_id',
  PULocationID: 'pickup_location_id',
  DOLocationID: 'dropoff_location_id',
};

/** PostgreSQL, unless a setting names a folder or `s3://bucket/folder`, or a dataset in BigQuery. */
function destination({ TAXI_LAKE, TAXI_BIGQUERY_DATASET }: NodeJS.ProcessEnv): Target {
  if (TAXI_LAKE) return fileTable(TAXI_LAKE, definition);
  if (TAXI_BIGQUERY_DATASET) return bigQueryTable(`${TAXI_BIGQUERY_DATASET}.taxi_trips`, definition);
  return table('taxi_trips', definition);
}

export const trips = destination(process.env);

// Every file holds a few trips dated outside its month. They stay under the file's month, so that
// loading one month never changes another.
export const nycTaxi = pipeline('nyc_taxi_pipeline', {
  partitions: monthly({ since: '2014-01' }),
  defaultPartitions: ['2023-01', '2023-02', '2023-03'],
  concurrency: 2,
}).replace(trips, ({ partition }) => parquet(fileOf(partition.key), { rename }));
