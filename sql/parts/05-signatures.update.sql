/* The functions of 1.0 that have gained arguments or result columns */

CALL append_arguments('range', '{text[], text[], text[]}');
CALL append_arguments('watch', '{text[], text[], text[], bigint}');
CALL append_arguments('subscribe', '{text[]}');
CALL append_columns('read_status',
                    '{history_age, commit_stalled_for, compacted_by, commits, expiries, wl001_errors}',
                    '{interval, interval, text, bigint, bigint, bigint}');
CALL append_arguments('track', '{text[]}');
