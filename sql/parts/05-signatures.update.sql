/* The functions of 1.0 that have gained arguments or result columns */

CALL append_arguments('range', '{text[], text[], text[]}');
CALL append_arguments('watch', '{text[], text[], text[], bigint}');
