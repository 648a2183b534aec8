// This program drives hutch with Firecracker's Go SDK, as an orchestrator would. It boots a jailed
// guest, uses its devices, saves it, restores it in a second jail and shuts that down.
//
// It prints a line of "topic: what it saw" for each step, which test_go_sdk.py judges. The console
// and the logs go to standard error.
package main

import (
	"context"
	"fmt"
	"net"
	"net/http"

	firecracker "github.com/firecracker-microvm/firecracker-go-sdk"
)

func must(err error) {
	if err != nil {
		panic(err)
	}
}

func value[T any](result T, err error) T {
	must(err)
	return result
}

func report(topic string, seen any) {
	fmt.Printf("%s: %v\n", topic, seen)
}

// serveAddresses answers each request with the address that it came from, and returns its URL.
func serveAddresses() string {
	listener := value(net.ListenTCP("tcp", &net.TCPAddr{IP: hostAddress}))
	go http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		host, _, _ := net.SplitHostPort(request.RemoteAddr)
		fmt.Fprint(reply, host)
	}))
	return "http://" + listener.Addr().String()
}

// useDevices adds a sector with the machine's name to the data drive. Each command crosses vsock.
func useDevices(ctx context.Context, machine *firecracker.Machine, sector int, url string) {
	info := value(machine.DescribeInstanceInfo(ctx))
	name := *info.ID
	report(name+" state", *info.State)
	report(name+" cgroup", cgroupOf(machine))

	must(machine.SetMetadata(ctx, map[string]string{"name": name, "stage": "set"}))
	must(machine.UpdateMetadata(ctx, map[string]string{"stage": "updated"}))
	report(name+" metadata", run(ctx, machine, "wget -qO- http://%[1]s/name; echo -n ' '; "+
		"wget -qO- http://%[1]s/stage", metadataAddress))

	report(name+" network", run(ctx, machine, "wget -qO- %s", url))

	report(name+" drive", run(ctx, machine, "dd if=/dev/vdb iflag=direct skip=%d count=1", sector-1))
	run(ctx, machine, "echo %s | dd of=/dev/vdb seek=%d conv=sync,fsync", name, sector)
}

func main() {
	parseFlags()
	ctx := context.Background()
	url := serveAddresses()

	original := boot(ctx, "original")
	report("version", value(original.GetFirecrackerVersion(ctx)))
	useDevices(ctx, original, 1, url)
	run(ctx, original, "echo only in RAM >/dev/shm/note")

	must(original.PauseVM(ctx))
	must(original.CreateSnapshot(ctx, memoryFile, stateFile))
	must(original.StopVMM())
	report("original end", waitForEnd(ctx, original))

	clone := restore(ctx, "clone", original)
	must(clone.ResumeVM(ctx))
	report("clone memory", run(ctx, clone, "cat /dev/shm/note"))
	useDevices(ctx, clone, 2, url)

	// Keys that are pressed before init has opened the keyboard are lost.
	run(ctx, clone, "until ls -l /proc/1/fd | grep -q event0; do sleep 0.1; done")
	must(clone.Shutdown(ctx))
	report("clone end", waitForEnd(ctx, clone))
}
