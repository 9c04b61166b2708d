# PGXS, as both the extension and the test module use it.

PGXS := $(shell $(PG_CONFIG) --pgxs 2>/dev/null)
TOP := $(patsubst %scripts/module.mk,%,$(lastword $(MAKEFILE_LIST)))

# As system headers, PostgreSQL's are exempt from our stricter warnings.
PG_CPPFLAGS = -I$(TOP)src/server -idirafter $(TOP)scripts/include \
	-isystem $(shell $(PG_CONFIG) --includedir-server)
PG_CFLAGS = -Wextra -Wno-unused-parameter -Wno-missing-field-initializers -MMD -MP
EXTRA_CLEAN += $(OBJS:.o=.d)
NO_INSTALLCHECK = 1

# Nothing here is worth inlining into a JIT-compiled expression.
override with_llvm = no

ifeq ($(wildcard $(PGXS)),)
# "make demo" and "make test" get this far before they install PostgreSQL.
clean:
.build-flags: no-pgxs
no-pgxs:
	$(error "$(PG_CONFIG)" does not lead to PGXS: install PostgreSQL's development files, or set PG_CONFIG)
else
include $(PGXS)
-include $(OBJS:.o=.d)

# A binary distribution names the compiler of the machine that built it, and
# warnings that ours may be too old for.
ifeq ($(shell command -v $(firstword $(CC))),)
CC = cc
endif
override CFLAGS := $(filter-out -Wmissing-variable-declarations,$(CFLAGS))

ifeq ($(PORTNAME),linux)
override CFLAGS += -fno-semantic-interposition
SHLIB_LINK += -Wl,--version-script=$(TOP)scripts/exports.map
endif
endif
