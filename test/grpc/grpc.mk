# A client of etcd's protocol, for the checker and the benchmark. Each compiles
# GRPC_SOURCES itself, and takes the generated messages from the gateway's build.

GRPC := $(patsubst %/,%,$(dir $(lastword $(MAKEFILE_LIST))))
PROTO := $(GRPC)/../../src/gateway/proto

GRPC_SOURCES := $(wildcard $(GRPC)/*.c)
GRPC_MESSAGES := $(PROTO)/kv.pb-c.o $(PROTO)/rpc.pb-c.o $(PROTO)/lock.pb-c.o
GRPC_CFLAGS := -I$(GRPC) -I$(PROTO)
GRPC_LIBS := -lnghttp2 -lprotobuf-c -lssl -lcrypto

$(GRPC_MESSAGES) &: $(wildcard $(PROTO)/*.proto)
	@$(MAKE) --silent --no-print-directory -C $(PROTO)/.. $(GRPC_MESSAGES:$(PROTO)/%=proto/%)
