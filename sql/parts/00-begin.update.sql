\echo Use "ALTER EXTENSION etcdwatch UPDATE" to load this file. \quit
