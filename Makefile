# Builds the extension with PGXS, then the library, the command and the gateway.
# CONTRIBUTING.md describes the targets and variables.

PG_CONFIG ?= pg_config
export PG_CONFIG

EXTENSION = etcdwatch
MODULE_big = etcdwatch
DATA_built = sql/etcdwatch--1.1.sql sql/etcdwatch--1.0--1.1.sql
OBJS := $(patsubst %.c,%.o,$(sort $(shell find src/server -name '*.c')))
EXTRA_CLEAN = .build-flags tmp_check

# The extension needs nothing but PostgreSQL, so it is built even where the clients cannot be.
CLIENT_HEADERS = jansson.h uthash.h bsd/sys/tree.h sys/epoll.h
GATEWAY_HEADERS = event2/event.h nghttp2/nghttp2.h http_parser.h openssl/ssl.h protobuf-c/protobuf-c.h
have_headers = $(shell $(CC) -E $(1:%=-include %) -x c /dev/null >/dev/null 2>&1 && echo yes)
CLIENT_DIRS = $(if $(call have_headers,$(CLIENT_HEADERS)),src/client src/cli $(GATEWAY_DIR),$(warning \
	leaving out the library, the command and the gateway: they need the headers $(CLIENT_HEADERS)))
GATEWAY_DIR = $(if $(and $(call have_headers,$(GATEWAY_HEADERS)),$(shell command -v protoc-c)),src/gateway,$(warning \
	leaving out the gateway: it needs protoc-c and the headers $(GATEWAY_HEADERS)))
TEST_DIRS = test/inject test/client test/robustness
BENCH_DIRS = bench

# PGXS replaces these with the server's flags, which are not meant for the clients.
USER_FLAGS := $(foreach name,CPPFLAGS CFLAGS LDFLAGS,$(if $($(name)),$(name)='$($(name))'))

# $(call make_in,TARGET,FOLDERS)
make_in = for dir in $(2); do $(USER_FLAGS) $(MAKE) -C $$dir CC='$(CC)' $(1) || exit; done

all:

include scripts/module.mk

all: client

# The two scripts are the same parts in the same order, but for those named after one of them.
SQL_PARTS := $(sort $(wildcard sql/parts/*.sql))
sql/etcdwatch--1.1.sql: $(filter-out %.update.sql,$(SQL_PARTS)) sql/parts
sql/etcdwatch--1.0--1.1.sql: $(filter-out %.install.sql,$(SQL_PARTS)) sql/parts
$(DATA_built):
	awk 'FNR == 1 && NR > 1 { print "" } { print }' $(filter %.sql,$^) >$@

client: .build-flags
	+@$(call make_in,all,$(CLIENT_DIRS))

test-programs: all
	+@$(call make_in,all,$(TEST_DIRS))

bench-programs: all
	+@$(call make_in,all,$(BENCH_DIRS))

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

demo:
	@scripts/install-packages demo
	+@scripts/with-postgres scripts/with-cluster scripts/demo

play:
	@scripts/install-packages demo
	+@scripts/with-postgres scripts/with-cluster scripts/play

test:
	@scripts/install-packages test
	@rm -rf tmp_check
	+@scripts/with-postgres scripts/run-tests -s '$(SUITES)' $(TESTS)

test-all:
	+@scripts/test-all $(VERSIONS)

test-sanitize:
	+@$(MAKE) --no-print-directory test \
		COPT='-fsanitize=address,undefined -fno-sanitize-recover=all -g $(COPT)'

test-clients:
	@scripts/install-packages clients
	@rm -rf tmp_check
	+@scripts/test-clients $(TESTS)

fuzz:
	+@FUZZ_SECONDS=$(or $(SECONDS),60) FUZZ_SEED=$(or $(SEED),$$$$) TEST_TIMEOUT=0 \
		$(MAKE) --no-print-directory test-sanitize TESTS=356_gateway_fuzz

installcheck:
	@PATH='$(bindir)':"$$PATH" scripts/run-tests -i -s '$(SUITES)' $(TESTS)

soak churn:
	@scripts/install-packages soak
	+@scripts/with-postgres make -s -C test/robustness $@

BENCH_SETTINGS = $(foreach name,ROWS SECONDS ROUNDS SCALE MINUTES SIDE ETCD \
	KUBE_APISERVER BASELINE PUBLISH,$(if $($(name)),$(name)='$($(name))'))
BENCHES = bench bench-gateway bench-wide bench-features bench-steady

$(BENCHES):
	@scripts/install-packages bench
	+@$(MAKE) --silent bench-programs
	+@scripts/with-postgres make -s -C bench $(patsubst bench-%,%,$(@:bench=main)) $(BENCH_SETTINGS)

lint:
	@scripts/install-packages lint
	@scripts/lint

DIST = etcdwatch-$(shell sed -n 's/^  "version": "\(.*\)",$$/\1/p' META.json)

dist:
	mkdir -p dist
	git archive --prefix=$(DIST)/ --output=dist/$(DIST).tar.gz HEAD

deb: dist
	@scripts/install-packages deb
	rm -rf dist/$(DIST) dist/*.deb
	tar -xf dist/$(DIST).tar.gz -C dist
	cd dist/$(DIST) && pg_buildext updatecontrol && \
		env -u MAKEFLAGS -u PG_CONFIG dpkg-buildpackage --build=binary --no-sign
	rm -rf dist/$(DIST)

test-packages: deb
	@scripts/install-packages demo
	+@scripts/test-packages

.PHONY: FORCE client test-programs bench-programs install-client uninstall-client \
	clean-subdirs demo play test test-all test-sanitize test-clients fuzz installcheck soak churn \
	$(BENCHES) lint dist deb test-packages
