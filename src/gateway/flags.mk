# What the gateway and its fuzzer are built with.

GATEWAY := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))

include $(GATEWAY)/../client/flags.mk

GATEWAY_CFLAGS = -I$(GATEWAY) -I$(GATEWAY)/proto -I$(GATEWAY)/.. $(PQ_CFLAGS) -Wno-unused-parameter
GATEWAY_LIBS = $(PQ_LIBS) -levent_core -lnghttp2 -lhttp_parser -lssl -lcrypto \
	-lprotobuf-c -ljansson -lm
