package kube

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The reasons of the Events.
const (
	badAnnotation = "BandwidthInvalid"
	overCeiling   = "BandwidthCapped"
	notLimited    = "BandwidthNotEnforced"
)

const (
	// postPatience bounds the wait for the API server, and for a turn at the client's rate limit.
	postPatience   = time.Minute
	longestMessage = 1024
)

// warning is one thing that the owner of a pod should know.
type warning struct {
	namespace, name string
	uid             types.UID
	reason, message string
}

func warningOn(pod *corev1.Pod, reason, message string) warning {
	return warning{pod.Namespace, pod.Name, pod.UID, reason, strings.ToValidUTF8(message[:min(len(message), longestMessage)], "")}
}

// warnings become Events, each once for as long as it lasts.
type warnings struct {
	cluster *cluster
	// told holds the warnings that have been sent, or are being sent. A failure takes one out again.
	told sync.Map
}

// update takes all the warnings that hold now. It does not wait for the API server.
func (w *warnings) update(ctx context.Context, current map[warning]bool) {
	for key := range w.told.Range {
		if !current[key.(warning)] {
			w.told.Delete(key)
		}
	}
	for each := range current {
		if _, isTold := w.told.LoadOrStore(each, true); !isTold {
			slog.Warn(each.reason, "target", "pod:"+each.namespace+"/"+each.name, "warning", each.message)
			go w.post(ctx, each)
		}
	}
}

func (w *warnings) post(ctx context.Context, about warning) {
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta:     metav1.ObjectMeta{GenerateName: "nettb-"},
		InvolvedObject: corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: about.namespace, Name: about.name, UID: about.uid},
		Type:           corev1.EventTypeWarning, Reason: about.reason, Message: about.message,
		Source:         corev1.EventSource{Component: "nettb-agent", Host: w.cluster.node},
		FirstTimestamp: now, LastTimestamp: now, Count: 1,
	}
	ctx, cancel := context.WithTimeout(ctx, postPatience)
	defer cancel()
	if err := w.cluster.client.Post().Namespace(about.namespace).Resource("events").Body(event).Do(ctx).Error(); err != nil {
		slog.Warn("could not post an Event; trying again", "error", err)
		<-ctx.Done()
		w.told.Delete(about)
	}
}
