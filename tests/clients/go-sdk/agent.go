package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"strings"
	"time"

	firecracker "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/vsock"
)

// As much of docs/agent.md as it takes to run a command.
const (
	agentPort = 1024

	frameArgument = 1
	frameExec     = 5
	frameStdout   = 131
	frameStderr   = 132
	frameExited   = 160
	frameKilled   = 161
	frameFailed   = 162
)

// The SDK allows each step of a dial a second at most, which an emulated host can miss.
const patience = time.Minute

type header struct {
	Kind, Length uint32
}

func send(stream io.Writer, kind uint32, payload string) {
	must(binary.Write(stream, binary.LittleEndian, header{kind, uint32(len(payload))}))
	value(io.WriteString(stream, payload))
}

func receive(stream io.Reader) (uint32, []byte) {
	var head header

	must(binary.Read(stream, binary.LittleEndian, &head))
	payload := make([]byte, head.Length)
	value(io.ReadFull(stream, payload))
	return head.Kind, payload
}

// run returns the output of a shell command that must succeed, less any padding. It does not wait
// for HELLO, which the SDK drops if it arrives together with the monitor's "OK".
func run(ctx context.Context, machine *firecracker.Machine, format string, values ...any) string {
	command := fmt.Sprintf(format, values...)
	stream := value(vsock.DialContext(ctx, inJail(machine, vsockFile), agentPort,
		vsock.WithDialTimeout(patience), vsock.WithConnectionMsgTimeout(patience),
		vsock.WithAckMsgTimeout(patience)))
	defer stream.Close()

	for _, argument := range []string{"sh", "-ec", command} {
		send(stream, frameArgument, argument)
	}
	send(stream, frameExec, "")

	output := map[uint32]string{}
	for {
		switch kind, payload := receive(stream); kind {
		case frameStdout, frameStderr:
			output[kind] += string(payload)
		case frameExited, frameKilled, frameFailed:
			if kind != frameExited || binary.LittleEndian.Uint32(payload) != 0 {
				panic(fmt.Sprintf("%s: %q %s", command, payload, output[frameStderr]))
			}
			return strings.TrimRight(output[frameStdout], "\n\x00")
		}
	}
}
