/*
 * packed_cases.c
 *	  The reader of packed answers, on input that no server would send.
 */
#include "../../src/packed/codec.h"
#include "harness.h"

#define NUMBER(last) "\0\0\0\0\0\0\0" last
#define SIZE(last) "\0\0\0" last

/* A txn whose one response is a get of a=bc. */
static const char answer[] =
	"w"
	"t" NUMBER("\7") NUMBER("\0") "\1" SIZE("\1") "g" NUMBER("\7")
		NUMBER("\1") "\0" SIZE("\1") SIZE("\1") "a" SIZE("\2") "bc" NUMBER("\5")
			NUMBER("\6") NUMBER("\2") NUMBER("\0");

/* From a copy of just that size, so that the sanitizer sees a read beyond it. */
static bool
is_readable(const char *data, size_t length)
{
	char *copy = memcpy(malloc(length), data, length);
	Unpacker unpacker = ew_unpacker(copy, length);
	PackedAnswer head;
	PackedResponse response;

	ew_unpack_answer(&unpacker, &head);
	ew_unpack_response(&unpacker, &response);
	CHECK(response.items <= length);
	ew_unpack_skip_items(&unpacker, &response);
	free(copy);
	return !unpacker.failed && unpacker.left == 0;
}

TEST(packed, refuses_every_answer_that_is_cut_short)
{
	CHECK(is_readable(answer, sizeof(answer) - 1));
	for (size_t length = 1; length < sizeof(answer) - 1; length++)
		CHECK(!is_readable(answer, length));
}

/* Of its bytes, only the 66 of numbers and flags and the 3 of strings may be anything. */
TEST(packed, stays_within_an_answer_that_is_damaged)
{
	int readable = 0;

	for (size_t i = 0; i < sizeof(answer) - 1; i++)
	{
		char damaged[sizeof(answer)];

		memcpy(damaged, answer, sizeof(answer));
		damaged[i] = (char) 0xFE;
		readable += is_readable(damaged, sizeof(answer) - 1);
	}
	CHECK_EQUAL(readable, 66 + 3);
}
