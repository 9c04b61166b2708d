PG_CONFIG ?= pg_config

EXTENSION = etcdwatch_inject
MODULE_big = etcdwatch_inject
# Only where this module is installed can a test create the catalog of 1.0.
DATA = etcdwatch_inject--1.0.sql ../fixtures/1.0/etcdwatch--1.0.sql
OBJS = etcdwatch_inject.o unannounced.o

include ../../scripts/module.mk
