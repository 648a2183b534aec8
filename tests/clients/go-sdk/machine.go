package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	firecracker "github.com/firecracker-microvm/firecracker-go-sdk"
	"github.com/firecracker-microvm/firecracker-go-sdk/client/models"
)

// These are in the jail.
const (
	memoryFile = "memory"
	stateFile  = "state"
	vsockFile  = "vsock"
)

var (
	jailer = flag.String("jailer", "", "the jailer")
	vmm    = flag.String("vmm", "", "the monitor")
	base   = flag.String("base", "", "the jails' directory, on one file system with the guest's files")
	uid    = flag.Int("uid", 0, "the monitor's user")
	gid    = flag.Int("gid", 0, "the monitor's group")
	kernel = flag.String("kernel", "", "the guest's kernel")
	root   = flag.String("root", "", "the guest's root, with hutch-init")
	data   = flag.String("data", "", "a drive that the guest writes to")
	tap    = flag.String("tap", "", "a TAP that is up")

	hostAddress, guestAddress, metadataAddress net.IP
)

func parseFlags() {
	flag.TextVar(&hostAddress, "host-address", net.IP{}, "the TAP's address")
	flag.TextVar(&guestAddress, "guest-address", net.IP{}, "another in the same /24")
	flag.TextVar(&metadataAddress, "metadata-address", net.IP{}, "a link-local address")
	flag.Parse()
}

func inJail(machine *firecracker.Machine, name string) string {
	return filepath.Join(*base, filepath.Base(*vmm), machine.Cfg.JailerCfg.ID, "root", name)
}

// jailedConfig has what both a boot and a restore need.
func jailedConfig(id string) firecracker.Config {
	return firecracker.Config{
		JailerCfg: &firecracker.JailerConfig{
			ID:             id,
			UID:            uid,
			GID:            gid,
			NumaNode:       firecracker.Int(0),
			CgroupVersion:  "2",
			JailerBinary:   *jailer,
			ExecFile:       *vmm,
			ChrootBaseDir:  *base,
			ChrootStrategy: firecracker.NewNaiveChrootStrategy(*kernel),
			Stdout:         os.Stderr,
		},
		KernelImagePath: *kernel,
		Drives: firecracker.DrivesBuilder{}.
			WithRootDrive(*root, firecracker.WithReadOnly(true)).
			AddDrive(*data, false).Build(),
		LogFifo:       filepath.Join(*base, id+".log"),
		LogLevel:      "Info",
		FifoLogWriter: os.Stderr,
		MetricsFifo:   filepath.Join(*base, id+".metrics"),
	}
}

func boot(ctx context.Context, id string) *firecracker.Machine {
	config := jailedConfig(id)
	config.MachineCfg = models.MachineConfiguration{
		VcpuCount:  firecracker.Int64(1),
		MemSizeMib: firecracker.Int64(128),
	}
	config.KernelArgs = "console=ttyS0 quiet reboot=k panic=-1"
	config.VsockDevices = []firecracker.VsockDevice{{ID: "agent", Path: vsockFile, CID: 3}}
	config.MmdsAddress = metadataAddress
	config.NetworkInterfaces = firecracker.NetworkInterfaces{{
		AllowMMDS: true,
		StaticConfiguration: &firecracker.StaticNetworkConfiguration{
			HostDevName: *tap,
			MacAddress:  "06:00:00:00:00:01",
			IPConfiguration: &firecracker.IPConfiguration{
				IPAddr:  net.IPNet{IP: guestAddress, Mask: net.CIDRMask(24, 32)},
				Gateway: hostAddress,
			},
		},
	}}

	machine := value(firecracker.NewMachine(ctx, config))
	must(machine.Start(ctx))
	run(ctx, machine, "ip route add %s dev eth0", metadataAddress)
	return machine
}

// restore leaves the new machine paused.
func restore(ctx context.Context, id string, saved *firecracker.Machine) *firecracker.Machine {
	config := jailedConfig(id)
	config.Seccomp.Enabled = true
	// The SDK would look for the snapshot's files outside the jail.
	config.DisableValidation = true

	linkSnapshot := func(_ context.Context, machine *firecracker.Machine) error {
		if err := os.Link(inJail(saved, stateFile), inJail(machine, stateFile)); err != nil {
			return err
		}
		return os.Link(inJail(saved, memoryFile), inJail(machine, memoryFile))
	}

	machine := value(firecracker.NewMachine(ctx, config,
		firecracker.WithSnapshot(memoryFile, stateFile)))
	// WithSnapshot has replaced the handlers, among them the one that fills the jail.
	must(config.JailerCfg.ChrootStrategy.AdaptHandlers(&machine.Handlers))
	machine.Handlers.FcInit = machine.Handlers.FcInit.AppendAfter(
		firecracker.LinkFilesToRootFSHandlerName,
		firecracker.Handler{Name: "LinkSnapshot", Fn: linkSnapshot})
	must(machine.Start(ctx))
	return machine
}

func cgroupOf(machine *firecracker.Machine) string {
	lines := value(os.ReadFile(fmt.Sprintf("/proc/%d/cgroup", value(machine.PID()))))
	_, path, _ := strings.Cut(string(lines), "0::")
	return strings.TrimSpace(path)
}

// waitForEnd says how the monitor's process ended.
func waitForEnd(ctx context.Context, machine *firecracker.Machine) string {
	var exit *exec.ExitError

	err := machine.Wait(ctx)
	if errors.As(err, &exit) {
		return exit.Error()
	}
	must(err)
	return "exit status 0"
}
