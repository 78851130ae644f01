// Loads New York's green taxi trips, one published file a month, when someone asks for it.
import { bigQueryTable, monthly, parquet, pipeline, table } from 'tidemark';

const TLC = 'https://d37ci6vzurychx.cloudfront.net/trip-data';

/** `TLC_SOURCE` is a folder or a URL that holds the files. */
function fileOf(month: string): string {
  return `${(process.env.TLC_SOURCE || TLC).replace(/\/$/, '')}/green_tripdata_${month}.parquet`;
}

/** Set it to `dataset` or `project.dataset` to load into BigQuery instead of PostgreSQL. */
const dataset = process.env.TAXI_BIGQUERY_DATASET;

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

export const trips = dataset
  ? bigQueryTable(`${dataset}.taxi_trips`, definition)
  : table('taxi_trips', definition);

// Every file holds a few trips dated outside its month. They stay under the file's month, so that
// loading one month never changes another.
export const nycTaxi = pipeline('nyc_taxi_pipeline', {
  partitions: monthly({ since: '2014-01' }),
  defaultPartitions: ['2023-01', '2023-02', '2023-03'],
  concurrency: 2,
}).replace(trips, ({ partition }) => parquet(fileOf(partition.key), { rename }));
