# The benchmark; docs/performance.md explains it. The suites expect the environment of
# scripts/with-postgres.

all: build/load build/library $(BASELINE:%=build/baseline-%)

include ../src/client/flags.mk
include ../test/grpc/grpc.mk

options = $(if $(ROWS),--rows $(ROWS)) $(SECONDS:%=--seconds %) $(ROUNDS:%=--rounds %) \
	$(SCALE:%=--scale %) $(MINUTES:%=--minutes %) $(SIDE:%=--side %) \
	$(BASELINE:%=--baseline %) $(if $(PUBLISH),--publish)

LOAD_SOURCES := $(sort $(wildcard load/*.c)) $(GRPC_SOURCES) ../src/packed/codec.c
LOAD_OBJS := $(patsubst %.c,build/%.o,$(notdir $(LOAD_SOURCES)))
vpath %.c $(sort $(dir $(LOAD_SOURCES)))

$(LOAD_OBJS): build/%.o: %.c $(GRPC_MESSAGES) | build
	$(COMPILE) -I../src $(GRPC_CFLAGS) $(PQ_CFLAGS) -c -o $@ $<

build/library.o: library/main.c | build
	$(COMPILE) -I$(GRPC) -c -o $@ $<

build/load: $(LOAD_OBJS) $(GRPC_MESSAGES)
	$(LINK) -o $@ $^ $(PQ_LIBS) $(GRPC_LIBS) -lhttp_parser -ljansson -lm

build/library: build/library.o build/buffer.o $(STATIC_LIBRARY)
	$(LINK) -o $@ $^ $(PQ_LIBS)

$(STATIC_LIBRARY): $(wildcard $(CLIENT)/*.[ch])
	@$(MAKE) --silent --no-print-directory -C $(CLIENT) all

# A copy of PostgreSQL with the extension of another commit.
build/baseline-%: | build
	rm -rf $@.new && mkdir -p $@.new/source
	git -C .. archive --output=$(CURDIR)/$@.new/source.tar $*
	tar -xf $@.new/source.tar -C $@.new/source
	cp -RP --parents $$($(PG_CONFIG) --bindir --pkglibdir --sharedir) $@.new
	ln -s .$$($(PG_CONFIG) --bindir) $@.new/bin
	$(MAKE) -C $@.new/source install CLIENT_DIRS= DESTDIR=$(CURDIR)/$@.new
	rm -r $@.new/source $@.new/source.tar && mv $@.new $@

build:
	mkdir $@

BENCH_SUITES = main gateway wide features steady

$(BENCH_SUITES): all
	@python3 -B -m harness $@ $(options)

clean:
	rm -rf build

.PHONY: all $(BENCH_SUITES) clean

-include $(wildcard build/*.d)
