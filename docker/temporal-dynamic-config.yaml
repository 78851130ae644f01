# With the default, a backfill's children start at less than half the speed.
history.transferProcessorMaxPollRPS:
  - value: 1000
