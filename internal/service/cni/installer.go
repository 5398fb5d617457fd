package cni

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/containernetworking/cni/libcni"

	"github.com/nettb/nettb/internal/engine/state"
	"github.com/nettb/nettb/loader"
)

// Where runtimes keep their plugins, their networks and their notes on running pods, unless told otherwise.
const (
	DefaultBinDir   = "/opt/cni/bin"
	DefaultConf     = "/etc/cni/net.d"
	DefaultCacheDir = "/var/lib/cni"
)

// reloadTime is ample for a runtime to notice that a list has changed.
const reloadTime = time.Second

// A list that is put back undoneTries times in a row is left alone for undoneRest.
const undoneTries, undoneRest = 3, time.Minute

var errUndone = errors.New("the network's own agent puts its list back at once; for Cilium, set its Helm value cni.exclusive to false")

// Installer puts the plugin on a node, and takes it off again.
type Installer struct {
	// Program is the nettb-cni to copy to BinDir.
	Program, BinDir string
	// Conf is a network's list, or a folder whose first network is meant.
	Conf string
	// CacheDir is where the runtime notes the pods that it has added.
	CacheDir string
	// Force takes BinDir for the runtime's, although none of the network's plugins is in it.
	Force bool

	// AsksForAnnotations has the runtime pass each pod's annotations to the plugin.
	AsksForAnnotations bool
	// writes counts the changes to the list, and undone is when it was last found to be put back at once.
	writes int
	undone time.Time
	// copied is the program in BinDir, as it was last seen to be right.
	copied os.FileInfo
}

func (i *Installer) installed() string { return filepath.Join(i.BinDir, pluginType) }

// Install copies the program, chains it, and sees that it stays so. Where both are done already, it costs little.
func (i *Installer) Install() error {
	// The program comes first: a list that names a missing plugin stops every pod from starting.
	if err := i.copyProgram(); err != nil {
		return err
	}
	if time.Since(i.undone) < undoneRest {
		if _, _, err := i.entry(pluginType); err != nil {
			return errUndone
		}
	}
	for range undoneTries {
		before := i.writes
		if err := i.chain(); err != nil || i.writes == before {
			return err
		}
		time.Sleep(reloadTime)
	}
	i.undone = time.Now()
	return errUndone
}

func (i *Installer) copyProgram() error {
	path := i.installed()
	now, err := os.Stat(path)
	if err == nil && os.SameFile(now, i.copied) && now.ModTime().Equal(i.copied.ModTime()) && now.Mode() == i.copied.Mode() {
		return nil
	}
	if err != nil || now.Mode()&0o100 == 0 || digestOf(path) != digestOf(i.Program) {
		program, err := os.Open(i.Program)
		if err != nil {
			return err
		}
		defer program.Close()
		if err := replaceFile(path, program, 0o755); err != nil {
			return fmt.Errorf("install %s: %w; name the runtime's plugin folder, and run as root", path, err)
		}
		log.Printf("installed %s", path)
	}
	i.copied, err = os.Stat(path)
	return err
}

// digestOf is empty for a file that cannot be read.
func digestOf(path string) string {
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer file.Close()
	hash := sha256.New()
	_, _ = io.Copy(hash, file)
	return string(hash.Sum(nil))
}

// checkBinDir takes the network's other plugins as the sign that the runtime looks in the folder.
func (i *Installer) checkBinDir(list *libcni.NetworkConfigList) error {
	if i.Force || slices.ContainsFunc(list.Plugins, func(plugin *libcni.PluginConfig) bool {
		_, err := os.Lstat(filepath.Join(i.BinDir, plugin.Network.Type))
		return err == nil && plugin.Network.Type != pluginType
	}) {
		return nil
	}
	return fmt.Errorf("its plugin %s is not in %s, so the runtime looks elsewhere, and no pod would start with nettb-cni chained; "+
		"name the runtime's plugin folder, or use --force if it has several", list.Plugins[0].Network.Type, i.BinDir)
}

// Uninstall unchains the plugin, lifts every limit, hands the running pods back to the standard
// plugin, and deletes the program and the state. Pods can start at every step.
func (i *Installer) Uninstall(ctx context.Context, l *loader.Loader) error {
	if err := unchainAll(i.Conf); err != nil {
		return err
	}
	time.Sleep(reloadTime)
	pods, err := l.Pods()
	if err != nil {
		return err
	}
	limits, err := l.Status(ctx)
	if err != nil {
		return err
	}
	if _, err := l.Clear(ctx, limits...); err != nil {
		return err
	}
	i.handBack(ctx, pods)
	return errors.Join(os.RemoveAll(i.installed()), os.RemoveAll(ceilingsPath(l)), state.Dir(l.StateDir()).Empty())
}

// replaceFile shows a reader the old file or the new. No runtime takes the draft for a network.
func replaceFile(path string, content io.Reader, mode os.FileMode) error {
	draft, err := os.CreateTemp(filepath.Dir(path), ".nettb-*.draft")
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name())
	_, err = io.Copy(draft, content)
	if err := errors.Join(err, draft.Chmod(mode), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}
