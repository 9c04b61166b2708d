# Builds the extension with PGXS, then the library and the command.
# CONTRIBUTING.md describes the targets and variables.

PG_CONFIG ?= pg_config
export PG_CONFIG

EXTENSION = etcdwatch
MODULE_big = etcdwatch
DATA = $(wildcard sql/etcdwatch--*.sql)
OBJS := $(patsubst %.c,%.o,$(sort $(shell find src/server -name '*.c')))
EXTRA_CLEAN = .build-flags tmp_check

CLIENT_DIRS = $(dir $(wildcard src/client/Makefile src/cli/Makefile))
TEST_DIRS = $(dir $(wildcard test/inject/Makefile test/client/Makefile test/robustness/Makefile))
BENCH_DIRS = $(dir $(wildcard bench/Makefile))

# $(call make_in,TARGET,FOLDERS)
make_in = for dir in $(2); do $(MAKE) -C $$dir CC='$(CC)' $(1) || exit; done

all:

include scripts/module.mk

all: client

client: .build-flags
	+@$(call make_in,all,$(CLIENT_DIRS))

test-programs: all
	+@$(call make_in,all,$(TEST_DIRS))

install: install-client
uninstall: uninstall-client

install-client: client
install-client uninstall-client:
	+@$(call make_in,$(@:-client=),$(CLIENT_DIRS))

clean: clean-subdirs

clean-subdirs:
	+@$(call make_in,clean,$(CLIENT_DIRS) $(TEST_DIRS) $(BENCH_DIRS))

# Everything is built anew when the server, the compiler or its flags change.
$(OBJS): .build-flags
.build-flags: export BUILD_FLAGS := $(bindir) $(VERSION) $(CC) $(CPPFLAGS) $(CFLAGS)
.build-flags: FORCE
	+@echo "$$BUILD_FLAGS" | cmp -s - $@ || \
		{ $(MAKE) -s clean-subdirs && echo "$$BUILD_FLAGS" >$@; }

test:
	@scripts/install-packages test
	@rm -rf tmp_check
	+@scripts/with-postgres scripts/run-tests -s '$(SUITES)' $(TESTS)

installcheck:
	@PATH='$(bindir)':"$$PATH" scripts/run-tests -i -s '$(SUITES)' $(TESTS)

lint:
	@scripts/install-packages lint
	@scripts/lint

.PHONY: FORCE client test-programs install-client uninstall-client clean-subdirs \
	test installcheck lint
