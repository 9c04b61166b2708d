// Runs clientv3's own recipes with contenders spread over the given endpoints.
// It prints a line for each recipe that holds, and panics at the first that does not.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"strconv"
	"sync"
	"sync/atomic"

	"go.etcd.io/etcd/clientv3"
	"go.etcd.io/etcd/clientv3/concurrency"
)

const contenders, rounds = 8, 25

var ctx = context.Background()

func must[T any](value T, err error) T {
	check(err == nil, "%v", err)
	return value
}

func do(err error) {
	check(err == nil, "%v", err)
}

func check(holds bool, format string, values ...any) {
	if !holds {
		log.Panicf(format, values...)
	}
}

func session(number, ttl int) *concurrency.Session {
	endpoints := os.Args[1:]
	endpoint := endpoints[number%len(endpoints)]
	client := must(clientv3.New(clientv3.Config{Endpoints: []string{endpoint}}))
	return must(concurrency.NewSession(client, concurrency.WithTTL(ttl)))
}

func contend(work func(number int, s *concurrency.Session)) {
	var all sync.WaitGroup
	for number := 0; number < contenders; number++ {
		all.Add(1)
		go func(number int) {
			defer all.Done()
			s := session(number, 60)
			defer s.Close()
			work(number, s)
		}(number)
	}
	all.Wait()
}

func number(text string) int {
	value, _ := strconv.Atoi(text)
	return value
}

func read(client *clientv3.Client, key string) int {
	for _, entry := range must(client.Get(ctx, key)).Kvs {
		return number(string(entry.Value))
	}
	return 0
}

func mutex() {
	var inside atomic.Int32
	contend(func(_ int, s *concurrency.Session) {
		for round := 0; round < rounds; round++ {
			lock := concurrency.NewMutex(s, "/mutex")
			do(lock.Lock(ctx))
			check(inside.Add(1) == 1, "two hold the mutex")
			must(s.Client().Put(ctx, "/count", strconv.Itoa(read(s.Client(), "/count")+1)))
			inside.Add(-1)
			do(lock.Unlock(ctx))
		}
	})
	count := read(session(0, 60).Client(), "/count")
	check(count == contenders*rounds, "the count is %d", count)
}

func election() {
	var leaders atomic.Int32
	contend(func(me int, s *concurrency.Session) {
		vote := concurrency.NewElection(s, "/election")
		observer := concurrency.NewElection(session(me+1, 60), "/election")
		do(vote.Campaign(ctx, "candidate"))
		check(leaders.Add(1) == 1, "two lead")
		observing, stop := context.WithCancel(ctx)
		defer stop()
		news := observer.Observe(observing)
		check(string((<-news).Kvs[0].Key) == vote.Key(), "another leader is observed")
		do(vote.Proclaim(ctx, "leader"))
		for string((<-news).Kvs[0].Value) != "leader" {
		}
		leaders.Add(-1)
		do(vote.Resign(ctx))
	})
}

func stm() {
	contend(func(me int, s *concurrency.Session) {
		for round := 0; round < rounds; round++ {
			from, to := fmt.Sprint("/account/", (me+round)%3), fmt.Sprint("/account/", (me+round+1)%3)
			must(concurrency.NewSTM(s.Client(), func(t concurrency.STM) error {
				t.Put(from, strconv.Itoa(number(t.Get(from))-me))
				t.Put(to, strconv.Itoa(number(t.Get(to))+me))
				t.Put("/transfers", strconv.Itoa(number(t.Get("/transfers"))+1))
				return nil
			}))
		}
	})
	client := session(0, 60).Client()
	sum := read(client, "/account/0") + read(client, "/account/1") + read(client, "/account/2")
	check(sum == 0, "the accounts sum to %d", sum)
	check(read(client, "/transfers") == contenders*rounds, "transfers were lost")
}

func expiry() {
	holder, waiter := session(0, 3), session(1, 60)
	do(concurrency.NewMutex(holder, "/expiry").Lock(ctx))
	holder.Orphan()
	do(concurrency.NewMutex(waiter, "/expiry").Lock(ctx))
	left := must(waiter.Client().TimeToLive(ctx, holder.Lease())).TTL
	check(left == -1, "the mutex passed on while its lease had %d s", left)
}

func main() {
	mutex()
	fmt.Println("mutex")
	election()
	fmt.Println("election")
	stm()
	fmt.Println("stm")
	expiry()
	fmt.Println("expiry")
}
