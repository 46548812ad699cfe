package kube

import (
	"context"
	"fmt"
	"net/http"

	core "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/agent-spaces/spaces/protocol"
)

// hasStorageClass reports whether lasting spaces get volumes.
//
// The API server writes its default class into a claim that names none. So a dry run finds
// that class with rights in the namespace alone, whereas listing the classes would need a ClusterRole.
func (b *backend) hasStorageClass(ctx context.Context) (bool, error) {
	if class := b.options.StorageClass; class != "" {
		return class != NoStorageClass, nil
	}
	claim := b.spaceClaim("dry-run", protocol.DefaultLimits())
	err := send(ctx, b.request(http.MethodPost, claims).Param("dryRun", "All").Body(claim), claim)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		// A quota may be used up for now. Better that a create fails with the reason than that files are at risk.
		return true, nil
	}
	if err != nil {
		return false, fmt.Errorf("look for the default storage class: %w", err)
	}
	return claim.Spec.StorageClassName != nil && *claim.Spec.StorageClassName != "", nil
}

// volumeSize leaves room for the filesystem's own use, so that the guest's count comes first.
func volumeSize(limits protocol.Limits) resource.Quantity {
	return mebibytes(limits.DiskMB + limits.DiskMB/8 + 64)
}

func (b *backend) spaceClaim(id string, limits protocol.Limits) *core.PersistentVolumeClaim {
	claim := &core.PersistentVolumeClaim{ObjectMeta: b.metadata(id), Spec: core.PersistentVolumeClaimSpec{
		AccessModes: []core.PersistentVolumeAccessMode{core.ReadWriteOnce},
		Resources: core.VolumeResourceRequirements{
			Requests: core.ResourceList{core.ResourceStorage: volumeSize(limits)},
		},
	}}
	if class := b.options.StorageClass; class != "" {
		claim.Spec.StorageClassName = &class
	}
	return claim
}
