\echo Use "CREATE EXTENSION etcdwatch" to load this file. \quit
