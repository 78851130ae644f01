-- The first release kept these steps' answers under other names.
update _tidemark.attempts set step_counters = step_counters || '{"isFromFirstRelease": true}' where kept_bytes > 0;
