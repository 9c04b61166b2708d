PG_CONFIG ?= pg_config

EXTENSION = etcdwatch_inject
MODULE_big = etcdwatch_inject
DATA = etcdwatch_inject--1.0.sql
OBJS = etcdwatch_inject.o unannounced.o

include ../../scripts/module.mk
